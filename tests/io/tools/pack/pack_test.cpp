#include "io/tools/pack/pack.hpp"

#include <gmock/gmock.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <set>

#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::tools::test {
namespace {

template <typename T>
std::string big_endian(T value) {
  std::string bytes(reinterpret_cast<const char*>(&value), sizeof(T));
  if (std::endian::native == std::endian::little) std::reverse(bytes.begin(), bytes.end());
  return bytes;
}

template <typename T = uint8_t>
std::string idx_bytes(const data::test::Array& array, char code = 0x08) {
  std::string bytes{0, 0, code, static_cast<char>(array.shape.size())};
  for (const int64_t size : array.shape) bytes += big_endian(static_cast<uint32_t>(size));
  for (const double value : array.values) bytes += big_endian(static_cast<T>(value));
  return bytes;
}

class Pack : public ::testing::Test {
 protected:
  Pack() {
    save(images, idx_bytes(x));
    save(labels, idx_bytes(y));
    settings.train = {options.prefix.string() + "-*.h5"};
  }

  static void save(const std::filesystem::path& path, const std::string& bytes, bool gzipped = false) {
    gzFile file = gzopen(path.c_str(), gzipped ? "wb" : "wbT");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
  }

  std::set<std::string> written() const {
    std::set<std::string> names;
    std::error_code no_folder;
    for (const auto& entry : std::filesystem::directory_iterator(options.prefix.parent_path(), no_folder)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  void expect_not_packed(ExitCode code, std::initializer_list<std::string> words) {
    const std::set<std::string> before = written();
    support::expect_fault(support::fault_of([&] { pack(options); }), code, words);
    EXPECT_EQ(written(), before);
  }

  support::ScratchFolder folder;
  data::test::Array x = data::test::counting({7, 5, 6}, 101);
  data::test::Array y = data::test::counting({7});
  std::string images = folder / "images";
  std::string labels = folder / "labels";
  PackOptions options{{images}, {labels}, folder / "new/folder/train", 3};
  config::DataSettings settings = data::test::settings_for(folder);
};

TEST_F(Pack, KeepsEveryElementType) {
  options.overwrite = true;
  bool gzipped = false;
  for (const auto& [bytes, type] : {std::pair{idx_bytes(x), ElementType::uint8},
                                    {idx_bytes<int8_t>(x, 0x09), ElementType::int8},
                                    {idx_bytes<int16_t>(x, 0x0b), ElementType::int16},
                                    {idx_bytes<int32_t>(x, 0x0c), ElementType::int32},
                                    {idx_bytes<float>(x, 0x0d), ElementType::float32},
                                    {idx_bytes<double>(x, 0x0e), ElementType::float64}}) {
    save(images, bytes, gzipped = !gzipped);
    pack(options);
    const data::Dataset dataset = data::test::open_dataset(settings, {7});
    EXPECT_EQ(dataset.input_format().type, type);
    EXPECT_EQ(dataset.input_format().shape, (Shape{1, {1, 5, 6}, 2}));
    EXPECT_EQ(data::test::read_all(dataset).inputs, x.values);
    EXPECT_EQ(data::test::read_all(dataset).targets, y.values);
  }
}

TEST_F(Pack, ReplacesAnEarlierPackingOnlyWhenToldAndThenWholly) {
  pack(options);
  std::ofstream(options.prefix.string() + "-notes.txt") << "kept";
  options.shards = 2;
  expect_not_packed(ExitCode::cannot_write, {"train-000.h5", "--overwrite"});
  std::filesystem::remove(options.prefix.string() + "-000.h5");
  std::filesystem::remove(options.prefix.string() + "-001.h5");
  expect_not_packed(ExitCode::cannot_write, {"train-002.h5"});
  options.overwrite = true;
  pack(options);
  EXPECT_THAT(written(), ::testing::ElementsAre("train-000.h5", "train-001.h5", "train-notes.txt"));
}

TEST_F(Pack, ADamagedSourceLeavesEarlierShardsAlone) {
  pack(options);
  options.overwrite = true;
  options.shards = 4;
  const std::string whole = idx_bytes(x);
  for (const bool gzipped : {false, true}) {
    for (const auto& [bytes, words] : {std::pair{whole.substr(0, whole.size() - 1), "truncated"},
                                       {whole.substr(0, 9), "truncated"},
                                       {whole + "x", "more than its shape"},
                                       {"", "not an IDX, .npy or HDF5 file"},
                                       {"<html>", "not an IDX, .npy or HDF5 file"},
                                       {idx_bytes({{7, 0}}), "holds nothing"},
                                       {idx_bytes({{7, 0xffffffff, 0xffffffff, 0xffffffff}}), "too small"}}) {
      save(images, bytes, gzipped);
      expect_not_packed(ExitCode::bad_data, {"images", words});
    }
  }
  save(images, whole, true);
  std::fstream(images, std::ios::in | std::ios::out).seekp(-8, std::ios::end) << "sum";
  expect_not_packed(ExitCode::bad_data, {"images", "incorrect data check"});
  save(images, whole, true);
  std::filesystem::resize_file(images, std::filesystem::file_size(images) - 3);
  expect_not_packed(ExitCode::bad_data, {"images", "truncated"});
  EXPECT_EQ(data::test::read_all(data::test::open_dataset(settings, {7})).inputs, x.values);
}

TEST_F(Pack, RefusesWhatCannotBeDone) {
  options.shards = 8;
  expect_not_packed(ExitCode::usage, {"7 samples", "--shards"});
  options.shards = 1;
  options.prefix = folder / "new/";
  expect_not_packed(ExitCode::usage, {"new/train"});
  options.prefix = folder / "images/train";
  expect_not_packed(ExitCode::cannot_write, {"images"});
  save(labels, idx_bytes(data::test::counting({6})));
  expect_not_packed(ExitCode::bad_data, {"7 samples", "6 targets"});
  options.inputs = {folder / "absent"};
  expect_not_packed(ExitCode::bad_data, {"absent", "No such file"});
}

}  // namespace
}  // namespace hpctrain::tools::test
