#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::data::test {
namespace {

using Words = std::initializer_list<std::string>;

class BadData : public ::testing::Test {
 protected:
  /// Every rank must throw the same, however many there are.
  void expect_refused(ExitCode code, Words words) {
    const Error alone = support::fault_of([&] { open_dataset(settings, output, kind); });
    support::expect_fault(alone, code, words);
    support::run_on_ranks(3, [&](RankGroup& ranks) {
      const Error fault =
          support::fault_of([&] { Dataset(settings, Split::train, kind, ranks).match_targets(output, ranks); });
      EXPECT_STREQ(fault.what(), alone.what());
    });
  }

  void expect_unreadable(const Dataset& dataset, Words words) {
    support::expect_fault(support::fault_of([&] { read_all(dataset, kind); }), ExitCode::bad_data, words);
  }
  void expect_unreadable(Words words) { expect_unreadable(open_dataset(settings, output, kind), words); }

  /// `x` is virtual, and its first `rows` rows come from the same rows of `source.h5`.
  void write_virtual(int64_t rows) {
    Array virtual_x{x.shape};
    virtual_x.adjust = [&](hid_t creation) {
      const hdf5::Object space = hdf5::make_space(x.shape);
      for (int64_t row = 0; row < rows; ++row) {
        hdf5::select_slab(space.get(), 0, row, 1);
        hdf5::check(H5Pset_virtual(creation, space.get(), "source.h5", "x", space.get()));
      }
    };
    write_shard(file, virtual_x, y);
  }

  support::ScratchFolder folder;
  std::string file = folder / "train-0.h5";
  std::string second = folder / "train-1.h5";
  config::DataSettings settings = settings_for(folder);
  Array x = counting({6, 2, 5});
  Array y = counting({6}, 3);
  Shape output{3};
  TargetKind kind = TargetKind::labels;
};

TEST_F(BadData, NoFilesOrNoSamples) {
  expect_refused(ExitCode::bad_data, {"data.train", "train-*.h5", "hpctrain pack", "scripts/demo.sh --data-only"});
  write_shard(file, {{0, 2, 5}}, {{0}});
  expect_refused(ExitCode::bad_data, {"no samples"});
}

TEST_F(BadData, TheFirstBadFileIsNamed) {
  write_shard(file, x, y);
  std::ofstream(second) << "1,2,3\n";
  std::filesystem::create_directory(folder / "train-2.h5");
  expect_refused(ExitCode::bad_data, {"train-1.h5 is not an HDF5 file"});
  std::filesystem::remove(second);
  expect_refused(ExitCode::bad_data, {"train-2.h5 is a folder"});
}

TEST_F(BadData, MissingDataset) {
  write_shard(file, x, y);
  settings.target = "group/labels";
  expect_refused(ExitCode::bad_data, {"train-0.h5 has no dataset group/labels; it has x, y", "data.target"});
}

TEST_F(BadData, TextAndRecords) {
  write_shard(file, x, {{6}, {}, H5T_C_S1});
  expect_refused(ExitCode::bad_data, {"train-0.h5, dataset y", "text"});
  const hdf5::Object record = hdf5::own(H5Tcreate(H5T_COMPOUND, 4));
  H5Tinsert(record.get(), "r", 0, H5T_NATIVE_FLOAT);
  write_shard(file, {{6}, {}, record.get()}, y);
  expect_refused(ExitCode::bad_data, {"dataset x", "compound"});
}

TEST_F(BadData, ShardsThatDisagree) {
  write_shard(file, x, y);
  write_shard(second, counting({6, 7, 7, 7}), y);
  expect_refused(ExitCode::bad_data, {"train-1.h5, dataset x", "(6, 7, 7, 7)", "train-0.h5", "(6, 2, 5)"});
  write_shard(second, x, counting({6, 2}));
  expect_refused(ExitCode::bad_data, {"train-1.h5, dataset y", "(6, 2)", "(6)"});
  x.axes = "NWC";
  write_shard(second, x, y);
  expect_refused(ExitCode::bad_data, {"train-1.h5", "NWC", "NCW"});
}

TEST_F(BadData, UnequalCounts) {
  write_shard(file, x, counting({4}, 3));
  expect_refused(ExitCode::bad_data, {"train-0.h5, dataset y", "4 targets", "6 samples"});
  write_shard(file, x, {{0}});
  expect_refused(ExitCode::bad_data, {"0 targets", "6 samples"});
  write_shard(file, {{0, 2, 5}}, y);
  expect_refused(ExitCode::bad_data, {"6 targets", "0 samples"});
}

TEST_F(BadData, TargetsInFilesOfTheirOwn) {
  write_shard(file, x, y);
  write_shard(second, x, y);
  write_shard(folder / "labels-0.h5", x, y);
  settings.train_targets = {folder / "labels-*.h5"};
  expect_refused(ExitCode::bad_data, {"data.train matches 2 files", "data.train_targets matches 1"});
  write_shard(folder / "labels-1.h5", x, counting({5}, 3));
  expect_refused(ExitCode::bad_data, {"labels-1.h5, dataset y", "5 targets", "train-1.h5, dataset x has 6"});
}

TEST_F(BadData, SizesPastTheLimits) {
  write_shard(file, {{1, 1 << 18, 1 << 17}, {}, H5T_NATIVE_UINT8, "", {1, 1 << 10, 1 << 10}}, counting({1}));
  expect_refused(ExitCode::bad_data, {"dataset x", "2^34 values"});
  write_shard(file, {{3 << 10, 1 << 20}, {}, H5T_NATIVE_UINT8, "", {3 << 10, 1 << 20}}, y);
  expect_refused(ExitCode::bad_data, {"dataset x", "(3072, 1048576)", "2 GiB"});
}

TEST_F(BadData, Axes) {
  x = counting({6, 5, 6, 7});
  write_shard(file, x, y);
  expect_refused(ExitCode::bad_config, {"(6, 5, 6, 7)", "data.input_axes", "NCHW", "NHWC", "NDHW"});
  x.axes = "NCHH";
  write_shard(file, x, y);
  expect_refused(ExitCode::bad_data, {"dataset x", "NCHH"});
  settings.input_axes = "NHW";
  expect_refused(ExitCode::bad_config, {"data.input_axes = NHW", "(6, 5, 6, 7)"});
  settings.input_axes = "NCHW";
  settings.target_axes = "C";
  expect_refused(ExitCode::bad_config, {"data.target_axes = C", "lacks N"});
}

TEST_F(BadData, SettingsThatDoNotSuitTheChannels) {
  write_shard(file, x, y);
  settings.channels = {0, 2};
  expect_refused(ExitCode::bad_config, {"data.channels", "channel 2", "2 channels"});
  settings.channels = {1};
  settings.transform.std = {1, 2};
  expect_refused(ExitCode::bad_config, {"data.std has 2 values", "1 channel"});
  settings.channels = {};
  settings.transform.mean = {1, 2, 3};
  expect_refused(ExitCode::bad_config, {"data.mean has 3 values", "2 channels"});
}

TEST_F(BadData, TargetsThatDoNotFitTheOutput) {
  write_shard(file, x, counting({6, 4}, 2));
  expect_refused(ExitCode::bad_config, {"dataset y", "(4)", "output of 3"});
  kind = TargetKind::values;
  output = {2, {1, 1, 5}, 1};
  write_shard(file, x, counting({6, 5, 2}));
  expect_refused(ExitCode::bad_config, {"(5, 2)", "2x5"});
  write_shard(file, x, counting({6, 2, 5}));
  settings.target_std = {1, 2, 3};
  expect_refused(ExitCode::bad_config, {"data.target_std has 3 values", "2 channels"});
}

TEST_F(BadData, LabelsAreCheckedBeforeTraining) {
  write_shard(file, x, y);
  write_shard(folder / "train-2.h5", x, counting({6}));
  for (const auto& [label, words] :
       {std::pair{3.0, "3 is out of range"}, {-1, "-1 is out of range"}, {1.5, "1.5 is not a whole"}, {NAN, "NaN"}}) {
    y.values[4] = label;
    write_shard(second, x, y);
    expect_refused(ExitCode::bad_data, {"train-1.h5, dataset y, row 4", words});
  }
}

TEST_F(BadData, TargetsAreCheckedOnReading) {
  output = {30, {1, 1, 5}, 1};
  y = counting({6, 5});
  y.values[17] = 0x1p32;
  y.type = H5T_STD_I64LE;
  write_shard(file, x, y);
  expect_unreadable({"dataset y, row 3", "4294967296"});
  kind = TargetKind::values;
  output.channels = 1;
  y.type = H5T_IEEE_F64LE;
  y.values[17] = 1e300;
  write_shard(file, x, y);
  expect_unreadable({"dataset y, row 3", "too large"});
}

TEST_F(BadData, InputsThatAreNotFiniteInKeptChannels) {
  const hdf5::Object half = half_type(H5T_ORDER_LE);
  for (const hid_t type : {half.get(), H5T_IEEE_F32BE, H5T_IEEE_F64LE}) {
    x.type = type;
    x.values[37] = NAN;
    x.values[52] = -INFINITY;
    write_shard(file, x, y);
    settings.channels = {};
    expect_unreadable({"train-0.h5, dataset x, row 3", "channel 1 holds NaN"});
    settings.channels = {0};
    expect_unreadable({"row 5", "channel 0 holds infinity"});
  }
}

TEST_F(BadData, InputsThatTheTransformWouldMakeNonFinite) {
  x.type = H5T_STD_I16LE;
  x.values[21] = -2;
  write_shard(file, x, y);
  settings.transform.function = InputFunction::log1p;
  settings.transform.scale = 0.25;
  EXPECT_EQ(read_all(open_dataset(settings, output)).inputs, x.values);
  settings.transform.scale = 0.5;
  expect_unreadable({"row 2", "-2", "log1p"});
  settings.transform = {.scale = 1e37};
  expect_unreadable({"row 3", "35", "too large"});
}

TEST_F(BadData, NeverWritten) {
  write_shard(file, x, {{6}});
  expect_refused(ExitCode::bad_data, {"dataset y, row 0", "never written"});
  x.chunk = {2, 1, 3};
  x.values.resize(40);
  write_shard(file, x, y);
  expect_refused(ExitCode::bad_data, {"dataset x, row 4", "never written"});
}

TEST_F(BadData, TruncatedBeforeOrDuringTheJob) {
  x = counting({6, 2, 5000});
  for (const bool chunked : {false, true}) {
    if (chunked) x.adjust = [](hid_t creation) { H5Pset_chunk(creation, 3, std::vector<hsize_t>{1, 2, 5000}.data()); };
    write_shard(file, x, y);
    {
      const Dataset dataset = open_dataset(settings, output);
      read_samples(dataset, {0});
      std::filesystem::resize_file(file, std::filesystem::file_size(file) - 10000);
      expect_unreadable(dataset, {"train-0.h5, dataset x, row 5", "truncated"});
    }
    expect_refused(ExitCode::bad_data, {"train-0.h5", "truncated"});
  }
}

TEST_F(BadData, TruncatedWhileMapped) {
  // The file shrinks within its last page, which raises no signal, and by whole pages.
  for (const int lost : {3, 20000}) {
    write_shard(file, counting({600, 2, 5}), counting({600}, 3));
    const Dataset dataset = open_dataset(settings, output);
    read_all(dataset);
    std::filesystem::resize_file(file, std::filesystem::file_size(file) - lost);
    support::expect_fault(support::fault_of([&] { read_samples(dataset, {599}); }), ExitCode::bad_data,
                          {"dataset x, row 599", "truncated"});
  }
}

TEST_F(BadData, CorruptChunk) {
  x = counting({6, 2, 5000});
  x.chunk = {2, 2, 5000};
  write_shard(file, x, y);
  std::fstream(file, std::ios::in | std::ios::out).seekp(-100, std::ios::end) << "damaged here";
  expect_unreadable({"train-0.h5, dataset x, row 4", "cannot read"});
}

TEST_F(BadData, MissingFilter) {
  constexpr H5Z_filter_t for_testing = 511;
  x.chunk = {2, 2, 5};
  x.adjust = [](hid_t creation) { H5Pset_filter(creation, for_testing, H5Z_FLAG_OPTIONAL, 0, nullptr); };
  write_shard(file, x, y);
  expect_refused(ExitCode::bad_data, {"train-0.h5, dataset x", "filter 511", "HDF5_PLUGIN_PATH"});
}

TEST_F(BadData, VirtualDatasetsNeedAllTheirSources) {
  write_virtual(6);
  expect_refused(ExitCode::bad_data, {"train-0.h5, dataset x", "source.h5", "missing"});
  write_shard(folder / "source.h5", counting({5, 2, 5}), y);
  expect_refused(ExitCode::bad_data, {"source.h5", "shape"});
  write_shard(folder / "source.h5", {x.shape}, y);
  expect_refused(ExitCode::bad_data, {"source.h5", "not all written"});
  write_shard(folder / "source.h5", x, y);
  EXPECT_EQ(read_all(open_dataset(settings, output)).inputs, x.values);
  write_virtual(4);
  expect_refused(ExitCode::bad_data, {"dataset x, row 4", "never written"});
}

TEST_F(BadData, ExternalStorageMustBeWhole) {
  const std::string raw = folder / "x.raw";
  x.adjust = [&](hid_t creation) { H5Pset_external(creation, raw.c_str(), 0, H5F_UNLIMITED); };
  write_shard(file, x, y);
  EXPECT_EQ(read_all(open_dataset(settings, output)).inputs, x.values);
  std::filesystem::resize_file(raw, 100);
  expect_refused(ExitCode::bad_data, {"dataset x", "x.raw", "truncated"});
}

}  // namespace
}  // namespace hpctrain::data::test
