#include "runtime/cluster/diagnostics.hpp"

#include "tests/support/faults.hpp"
#include "tests/support/ranks.hpp"

namespace hpctrain::cluster::test {
namespace {

TEST(Diagnostics, EveryRankThrowsAllFaultsEachOnce) {
  support::run_on_ranks(7, [](RankGroup& ranks) {
    Diagnostics diagnostics;
    diagnostics.add({ExitCode::unavailable, "no GPU on node" + std::to_string(ranks.rank()), "Ask for one."});
    if (ranks.rank() > 4) diagnostics.attempt([] { throw Error(ExitCode::cannot_write, "no folder", "Make one."); });
    support::expect_fault(
        support::fault_of([&] { diagnostics.settle(ranks); }), ExitCode::unavailable,
        {"5 problems", "1. no GPU on node0", "node3 (and 3 more like this)", "5. no folder\n     Make one."});
  });
}

TEST(Diagnostics, WarningsStopNothing) {
  SingleRank rank;
  Diagnostics diagnostics;
  diagnostics.warn("a GPU is idle", "Use it.");
  EXPECT_NO_THROW(diagnostics.settle(rank));
}

}  // namespace
}  // namespace hpctrain::cluster::test
