#include "runtime/telemetry/health.hpp"

#include <gmock/gmock.h>

namespace hpctrain::telemetry {
namespace {

WorkDone work_done_of(int64_t samples, double computing, double waiting) {
  return {10, samples, {.compute = cluster::Seconds(computing), .communication = cluster::Seconds(waiting)}};
}

TEST(Health, ARankThatKeepsTheOthersWaitingIsSlow) {
  EXPECT_THAT(find_slow_ranks({work_done_of(80, 1, 1), work_done_of(80, 2, 0), work_done_of(80, 1.1, 0.9)}),
              testing::ElementsAre(1));
  EXPECT_THAT(find_slow_ranks({work_done_of(80, 2, 0), work_done_of(80, 1, 1)}), testing::ElementsAre(0));
}

TEST(Health, ARankThatIsDescheduledInTheAllReduceIsSlow) {
  EXPECT_THAT(find_slow_ranks({work_done_of(80, 1, 4), work_done_of(80, 3, 2)}), testing::ElementsAre(1));
}

TEST(Health, UnevenLocalBatchesMakeNoRankSlow) {
  EXPECT_THAT(find_slow_ranks({work_done_of(80, 1, 1), work_done_of(160, 2, 0), work_done_of(0, 0.1, 1.9)}),
              testing::IsEmpty());
  EXPECT_THAT(find_slow_ranks({work_done_of(10, 0.5, 1.5), work_done_of(160, 2, 0)}), testing::IsEmpty());
}

}  // namespace
}  // namespace hpctrain::telemetry
