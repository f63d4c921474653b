#include <gmock/gmock.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "io/data/axes.hpp"
#include "io/data/index/file_patterns.hpp"
#include "tests/io/data/shard_files.hpp"

namespace hpctrain::data::test {
namespace {

using ::testing::ElementsAre;

class FewOpenFiles {
 public:
  FewOpenFiles() {
    getrlimit(RLIMIT_NOFILE, &usual_);
    const rlimit few{32, usual_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  }
  ~FewOpenFiles() { setrlimit(RLIMIT_NOFILE, &usual_); }

 private:
  rlimit usual_{};
};

class DatasetTest : public ::testing::Test {
 protected:
  int64_t outputs_for(const Array& x, const Array& y, TargetKind kind, bool per_position = false) {
    write_shard(file, x, y);
    SingleRank ranks;
    return Dataset(settings, Split::train, kind, ranks).infer_outputs(ranks, per_position);
  }

  support::ScratchFolder folder;
  std::string file = folder / "train-0.h5";
  config::DataSettings settings = settings_for(folder);
};

TEST(NaturalOrder, ComparesNumbersOfAnyLength) {
  const std::vector<std::string> sorted{
      "a", "a-2", "a01", "a1", "a1b", "a2", "a2x9", "a2x10", "a10", "a99999999999999999999999", "ab"};
  for (size_t left = 0; left < sorted.size(); ++left) {
    for (size_t right = 0; right < sorted.size(); ++right) {
      EXPECT_EQ(naturally_before(sorted[left], sorted[right]), left < right) << sorted[left] << " " << sorted[right];
    }
  }
}

TEST(Axes, AreGuessedOnlyWithoutDoubt) {
  const std::vector<std::pair<std::vector<int64_t>, std::string>> cases{
      {{9}, "N"},         {{9, 100}, "NC"},       {{9, 4, 5}, "NCW"},     {{9, 5, 4}, "NWC"},
      {{9, 5, 5}, "NHW"}, {{9, 3, 6, 8}, "NCHW"}, {{9, 6, 2, 1}, "NHWC"}, {{9, 8, 8, 8, 4}, "NDHWC"},
      {{9, 3, 3}, "?"},   {{9, 5, 6, 7}, "?"},    {{9, 3, 8, 4}, "?"},    {{}, "?"}};
  for (const auto& [shape, axes] : cases) EXPECT_EQ(guess_axes(shape).value_or("?"), axes) << shape_text(shape);
}

TEST_F(DatasetTest, JoinsPatternsInOrderAndSkipsEmptyShards) {
  write_shard(folder / "train-10.h5", {{1, 2}, {5, 6}}, {{1}, {2}});
  write_shard(folder / "train-1.h5", {{0}}, {{0}});
  write_shard(folder / "train-2.h5", {{2, 2}, {1, 2, 3, 4}}, {{2, 1, 1}, {0, 1}});
  write_shard(folder / "a[1].h5", {{1, 2}, {7, 8}}, {{}, {3}});
  settings.train.push_back(folder / "a[1].h5");
  const Dataset dataset = open_dataset(settings, {4});
  EXPECT_EQ(dataset.describe(), "4 samples of 2 float32 in 4 files, stored as NC");
  EXPECT_THAT(read_all(dataset).inputs, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(read_all(dataset).targets, ElementsAre(0, 1, 2, 3));
}

TEST_F(DatasetTest, PromotesMixedTypesToTheNarrowestThatHoldsThem) {
  const hdf5::Object half = half_type(H5T_ORDER_LE);
  struct Case {
    hid_t first;
    double first_value;
    hid_t second;
    double second_value;
    ElementType common;
  };
  for (const Case& mix : {Case{H5T_STD_U8LE, 255, H5T_STD_U8BE, 0, ElementType::uint8},
                          Case{H5T_STD_U8LE, 255, H5T_STD_I8LE, -128, ElementType::int16},
                          Case{H5T_STD_I8LE, -127, half.get(), 0.25, ElementType::float16},
                          Case{H5T_STD_U16BE, 65535, H5T_STD_I8LE, -1, ElementType::int32},
                          Case{H5T_STD_I16BE, -32767, half.get(), 0.25, ElementType::float32},
                          Case{H5T_STD_U32LE, 4294967295, H5T_STD_I8LE, -1, ElementType::float64},
                          Case{H5T_STD_I32LE, 16777217, H5T_IEEE_F32LE, 0.5, ElementType::float64},
                          Case{H5T_STD_I64BE, -0x1p40, H5T_STD_U64LE, 0x1p50, ElementType::float64}}) {
    std::vector<double> values(700, mix.first_value);
    write_shard(file, {{1, 700}, values, mix.first}, counting({1}));
    write_shard(folder / "train-1.h5", {{1, 700}, std::vector(700, mix.second_value), mix.second}, counting({1}));
    values.resize(1400, mix.second_value);
    const Dataset dataset = open_dataset(settings, {2});
    EXPECT_EQ(dataset.input_format().type, mix.common);
    EXPECT_EQ(read_all(dataset).inputs, values);
  }
}

TEST_F(DatasetTest, TheSettingBeatsTheAttributeWhichBeatsTheShape) {
  Array x = counting({2, 3, 5, 6});
  x.axes = "nhwc";
  write_shard(file, x, counting({2}));
  EXPECT_EQ(open_dataset(settings, {2}).input_format().shape, (Shape{6, {1, 3, 5}, 2}));
  settings.input_axes = "NWDH";
  EXPECT_EQ(open_dataset(settings, {2}).input_format().shape, (Shape{1, {5, 6, 3}, 3}));
  settings.input_axes = "NDCH";
  EXPECT_EQ(open_dataset(settings, {2}).input_format().shape, (Shape{5, {1, 3, 6}, 2}));
}

TEST_F(DatasetTest, UnstatedTargetAxesFollowTheInputs) {
  const Shape output{2, {1, 1, 5}, 1};
  write_shard(file, counting({1, 3, 5}), counting({1, 2, 5}));
  EXPECT_THAT(read_all(open_dataset(settings, output, TargetKind::values), TargetKind::values).targets,
              ElementsAre(0, 5, 1, 6, 2, 7, 3, 8, 4, 9));
  write_shard(file, counting({1, 5, 3}), counting({1, 5, 1, 2}));
  EXPECT_EQ(read_all(open_dataset(settings, output, TargetKind::values), TargetKind::values).targets,
            counting({10}).values);
  settings.input_axes = "WHN";
  write_shard(file, counting({2, 2, 2}), counting({2, 2, 2}));
  EXPECT_THAT(read_all(open_dataset(settings, {8, {1, 2, 2}, 2})).targets, ElementsAre(0, 4, 2, 6, 1, 5, 3, 7));
}

TEST_F(DatasetTest, StatedTargetAxesNeedNoLettersForLengthOne) {
  settings.target_axes = "N";
  write_shard(file, counting({3, 2}), counting({1, 3, 1}));
  write_shard(folder / "train-1.h5", counting({1, 2}), counting({1, 1}));
  EXPECT_THAT(read_all(open_dataset(settings, {3})).targets, ElementsAre(0, 1, 2, 0));
}

TEST_F(DatasetTest, ScalesEachChannelOfTheTargets) {
  write_shard(file, counting({1, 3, 5}), counting({1, 2, 5}));
  settings.target_mean = {0, 5};
  settings.target_std = {0.5};
  const Shape output{2, {1, 1, 5}, 1};
  EXPECT_THAT(read_all(open_dataset(settings, output, TargetKind::values), TargetKind::values).targets,
              ElementsAre(0, 0, 2, 2, 4, 4, 6, 6, 8, 8));
}

TEST_F(DatasetTest, InfersOutputs) {
  EXPECT_EQ(outputs_for(counting({3, 2}), {{3}, {0, 6, 2}}, TargetKind::labels), 7);
  EXPECT_EQ(outputs_for(counting({2, 5, 6}), counting({2, 5, 6}), TargetKind::labels), 60);
  EXPECT_EQ(outputs_for(counting({2, 5, 6}), counting({2}), TargetKind::values), 1);
  EXPECT_EQ(outputs_for(counting({2, 5, 6}), counting({2, 4}), TargetKind::values), 4);
  EXPECT_EQ(outputs_for(counting({2, 5, 6}), counting({2, 5, 6}), TargetKind::values, true), 1);
  EXPECT_EQ(outputs_for(counting({2, 5, 6}), counting({2, 7, 5, 6}), TargetKind::values, true), 7);
  EXPECT_EQ(outputs_for(counting({2, 5, 6, 3}), counting({2, 5, 6, 7}), TargetKind::values, true), 7);
}

TEST_F(DatasetTest, OffsetsAllowForUserBlocksAndExternalLinks) {
  {
    const hdf5::Object creation = hdf5::own(H5Pcreate(H5P_FILE_CREATE));
    H5Pset_userblock(creation.get(), 512);
    const hdf5::Object written = hdf5::own(H5Fcreate(file.c_str(), H5F_ACC_TRUNC, creation.get(), H5P_DEFAULT));
    add_array(written.get(), "x", counting({3, 2}));
    H5Lcreate_external("other.h5", "y", written.get(), "y", H5P_DEFAULT, H5P_DEFAULT);
  }
  write_shard(folder / "other.h5", counting({1}), {{3}, {2, 1, 2}});
  const Samples samples = read_all(open_dataset(settings, {3}));
  EXPECT_EQ(samples.inputs, counting({6}).values);
  EXPECT_THAT(samples.targets, ElementsAre(2, 1, 2));
}

TEST_F(DatasetTest, ThreadsReadManyFilesThroughFewDescriptors) {
  constexpr int files = 90;
  constexpr int width = 5000;  // too large to be mapped
  for (int number = 0; number < files; ++number) {
    Array x{{1, width}, std::vector<double>(width, number)};
    if (number % 2 == 0) x.chunk = {1, width};
    write_shard(folder / ("train-" + std::to_string(number) + ".h5"), x, {{1}, {x.values[0]}});
  }
  const FewOpenFiles limit;
  const Dataset dataset = open_dataset(settings, {files});
  support::run_on_ranks(3, [&](RankGroup&) {
    const Samples samples = read_all(dataset);
    EXPECT_EQ(samples.targets, counting({files}).values);
    for (int number = 0; number < files; ++number) EXPECT_EQ(samples.inputs[number * width + width - 1], number);
  });
}

TEST_F(DatasetTest, AVirtualDatasetMayHaveMoreSourcesThanTheSoftLimitOnFiles) {
  constexpr int sources = 50;
  Array x{{sources, 1}};
  x.adjust = [&](hid_t creation) {
    const hdf5::Object space = hdf5::make_space(x.shape);
    for (int row = 0; row < sources; ++row) {
      const std::string name = folder / ("source-" + std::to_string(row));
      write_shard(name, {{1, 1}, {static_cast<double>(row)}}, counting({1}));
      const hdf5::Object whole = hdf5::select_slab(space.get(), 0, row, 1);
      hdf5::check(H5Pset_virtual(creation, space.get(), name.c_str(), "x", whole.get()));
    }
  };
  write_shard(file, x, counting({sources}));
  const FewOpenFiles limit;
  EXPECT_EQ(read_all(open_dataset(settings, {sources})).inputs, counting({sources}).values);
}

TEST_F(DatasetTest, EveryRankGetsTheWholeIndex) {
  write_shard(file, counting({2, 1}), {{2}, {1, 0}});
  write_shard(folder / "train-1.h5", counting({3, 1}), {{3}, {0, 4, 1}});
  for (const int count : {2, 5}) {
    support::run_on_ranks(count, [&](RankGroup& ranks) {
      Dataset dataset(settings, Split::train, TargetKind::labels, ranks);
      EXPECT_EQ(dataset.infer_outputs(ranks), 5);
      dataset.match_targets({5}, ranks);
      EXPECT_THAT(read_all(dataset).inputs, ElementsAre(0, 1, 0, 1, 2));
    });
  }
}

}  // namespace
}  // namespace hpctrain::data::test
