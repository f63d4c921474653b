#include "runtime/train/schedule.hpp"

#include <gtest/gtest.h>

namespace hpctrain::train {
namespace {

TEST(Schedule, WarmsUpAndThenFollowsItsCurve) {
  const auto rate = [](ScheduleKind kind, int64_t step) {
    return learning_rate({kind, 2, 4, {1, 2}, 0.1}, step, 8, 3);
  };
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::cosine, 0), 0.5);
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::cosine, 4), 2);
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::cosine, 14), 1);
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::linear, 19), 0.5);
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::constant, 23), 2);
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::step, 7), 2);
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::step, 8), 0.2);
  EXPECT_DOUBLE_EQ(rate(ScheduleKind::step, 16), 0.02);
}

}  // namespace
}  // namespace hpctrain::train
