#include "io/tools/inspect/statistics.hpp"

#include <gmock/gmock.h>

#include "io/data/index/survey.hpp"
#include "tests/io/data/shard_files.hpp"

namespace hpctrain::tools::test {
namespace {

Statistics measure_array(const data::test::Array& array, std::optional<int> channel_axis, int64_t budget) {
  const support::ScratchFolder folder;
  data::test::write_shard(folder / "a.h5", array, data::test::counting({1}));
  return measure({data::SurveyedFile(folder / "a.h5").survey("x", "")}, channel_axis, budget);
}

TEST(Moments, ALargeMeanDoesNotSwampTheDeviation) {
  Moments low;
  Moments high;
  for (const double offset : {0, 1}) {
    low.add(1e12 + offset);
    high.add(1e12 + 6 + offset);
  }
  high.add(std::numeric_limits<double>::quiet_NaN());
  low.merge(high);
  EXPECT_EQ(low.mean(), 1e12 + 3.5);
  EXPECT_DOUBLE_EQ(low.deviation() * low.deviation(), 9.25);
  EXPECT_EQ(low.not_finite(), 1);
}

TEST(Measure, KeepsChannelsApartOnAnyAxisWhetherOrNotItSamples) {
  const std::vector<int64_t> shape{5, 40, 7};
  for (const int64_t budget : {1400, 600}) {
    for (int axis = 0; axis < 3; ++axis) {
      data::test::Array array = data::test::counting(shape);
      const int64_t stride = data::product({shape.begin() + axis + 1, shape.end()});
      for (int64_t at = 0; at < 1400; ++at) array.values[at] = static_cast<double>(at / stride % shape[axis]);
      const Statistics found = measure_array(array, axis, budget);
      EXPECT_EQ(found.sampled, budget < 1400);
      EXPECT_LE(found.values(), budget);
      for (int64_t channel = 0; channel < shape[axis]; ++channel) {
        EXPECT_EQ(found.channels[channel].least(), channel);
        EXPECT_EQ(found.channels[channel].greatest(), channel);
        EXPECT_EQ(found.classes.at(channel), found.values() / shape[axis]);
      }
    }
  }
}

TEST(Measure, SpreadsItsSampleOverSortedData) {
  for (const std::vector<hsize_t>& chunk : {std::vector<hsize_t>{}, {25, 2}}) {
    data::test::Array array = data::test::counting({10000, 2});
    array.chunk = chunk;
    const Statistics found = measure_array(array, std::nullopt, 1000);
    EXPECT_THAT(found.values(), ::testing::AllOf(::testing::Ge(900), ::testing::Le(1000)));
    EXPECT_NEAR(found.all.mean(), 10000, 100);
    EXPECT_NEAR(found.all.deviation(), 5773, 100);
  }
}

}  // namespace
}  // namespace hpctrain::tools::test
