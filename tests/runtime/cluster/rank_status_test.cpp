#include "runtime/cluster/rank_status.hpp"

#include "tests/support/faults.hpp"

namespace hpctrain::cluster {
namespace {

TEST(RankStatus, RanksAreNamedInRangesByHost) {
  EXPECT_EQ(name_ranks({0, 1, 2, 4, 5}, {"a", "a", "a", "a", "a", "b"}), "ranks 0-2,4 on a; rank 5 on b");
}

TEST(RankStatus, AStallNamesTheSilentAndWhatTheRestWaitFor) {
  const std::vector<RankStatus> ranks{{"a", true, "gradients"}, {"a", true, "data"}, {"b"}, {"b", true, "gradients"}};
  support::expect_fault(diagnose_stall(ranks, Seconds(300)), ExitCode::failure,
                        {"5m00s", "no answer from rank 2 on b", "waiting for data: rank 1 on a",
                         "waiting for gradients: rank 0 on a; rank 3 on b"});
}

}  // namespace
}  // namespace hpctrain::cluster
