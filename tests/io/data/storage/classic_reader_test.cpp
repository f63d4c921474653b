#include "io/data/storage/classic_reader.hpp"

#include <gmock/gmock.h>
#include <hdf5_hl.h>

#include <filesystem>
#include <fstream>

#include "io/data/index/survey.hpp"
#include "io/hdf5/objects.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/scratch_folder.hpp"

namespace hpctrain::data::test {
namespace {

/// A CDF-1 file with the int variable x(n, c), which counts from `first`, and whose dimension n is that of the records.
void write_classic_table(const std::string& path, uint32_t rows, uint32_t columns, uint32_t first = 0) {
  constexpr uint32_t magic = 0x43444601;
  std::vector<uint32_t> words{magic, rows};
  words.insert(words.end(), {10, 2, 1, 'n' << 24, 0, 1, 'c' << 24, columns});
  words.insert(words.end(), {0, 0});
  words.insert(words.end(), {11, 1, 1, 'x' << 24, 2, 0, 1, 0, 0, 4, 4 * columns});
  words.push_back(4 * (words.size() + 1));
  for (uint32_t value = 0; value < rows * columns; ++value) words.push_back(first + value);
  std::ofstream file(path, std::ios::binary);
  for (const uint32_t word : words) {
    for (const int shift : {24, 16, 8, 0}) file.put(static_cast<char>(word >> shift));
  }
}

class ClassicNetcdf : public ::testing::Test {
 protected:
  ClassicNetcdf() {
    write_classic_table(path_, 100, 1000);
    array_ = SurveyedFile(path_).survey("x", "data.input");
  }

  std::vector<int32_t> read(const Box& box) {
    std::vector<int32_t> values(product(box.sizes));
    reader_.read(0, array_, box, reinterpret_cast<std::byte*>(values.data()));
    return values;
  }

  support::ScratchFolder folder_;
  std::string path_ = folder_ / "table";
  StoredArray array_;
  ClassicReader reader_{1};
};

TEST_F(ClassicNetcdf, ABoxHasItsValues) {
  EXPECT_THAT(read({{7, 20}, {2, 3}}), ::testing::ElementsAre(7020, 7021, 7022, 8020, 8021, 8022));
}

TEST_F(ClassicNetcdf, AStagedCopyIsReadInPlaceOfTheFile) {
  array_.staged_copy = folder_ / "copy";
  write_classic_table(array_.staged_copy, 100, 1000, 5);
  EXPECT_THAT(read({{1, 0}, {1, 1}}), ::testing::ElementsAre(1005));
}

TEST_F(ClassicNetcdf, AFileThatShrinksWhileItIsOpenGivesNoZeros) {
  read({{0, 0}, {1, 1}});
  std::filesystem::resize_file(path_, 1000);
  support::expect_fault(support::fault_of([&] { read({{99, 0}, {1, 1}}); }), ExitCode::bad_data, {"truncated"});
}

TEST_F(ClassicNetcdf, AnotherShapeOfTheSameSizeIsRefused) {
  write_classic_table(path_, 1000, 100);
  support::expect_fault(support::fault_of([&] { read({{0, 0}, {1, 1}}); }), ExitCode::bad_data, {"changed"});
}

TEST_F(ClassicNetcdf, TheImageStandsForTheFileButDoesNotMakeUpItsValues) {
  const hdf5::Lock lock;
  const hdf5::Object image = hdf5::open_read_only(path_);
  const hdf5::Object second = hdf5::open_read_only(path_);
  const hdf5::Object dataset = hdf5::own(H5Dopen2(second.get(), "x", H5P_DEFAULT));
  EXPECT_EQ(hdf5::file_name(dataset.get()), path_);
  EXPECT_EQ(hdf5::size_on_storage(image.get()), std::filesystem::file_size(path_));
  std::vector<int32_t> values(product(array_.shape));
  EXPECT_LT(H5Dread(dataset.get(), H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), 0);
}

TEST_F(ClassicNetcdf, TheImageHasItsDimensionsAttachedAsScales) {
  const hdf5::Lock lock;
  const hdf5::Object image = hdf5::open_read_only(path_);
  const auto open = [&](const char* name) { return hdf5::own(H5Dopen2(image.get(), name, H5P_DEFAULT)); };
  EXPECT_EQ(H5DSis_attached(open("x").get(), open("n").get(), 0), 1);
  EXPECT_EQ(H5DSis_attached(open("x").get(), open("c").get(), 1), 1);
  EXPECT_EQ(H5DSis_attached(open("x").get(), open("c").get(), 0), 0);
}

}  // namespace
}  // namespace hpctrain::data::test
