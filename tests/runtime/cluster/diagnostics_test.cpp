#include "runtime/cluster/diagnostics.hpp"

#include "tests/support/faults.hpp"
#include "tests/support/ranks.hpp"

namespace hpctrain::test {
namespace {

TEST(Findings, EveryRankThrowsAllFaultsEachOnce) {
  run_on_ranks(7, [](RankGroup& ranks) {
    Findings findings;
    findings.add({ExitCode::unavailable, "no GPU on node" + std::to_string(ranks.rank()), "Ask for one."});
    if (ranks.rank() > 4) findings.attempt([] { throw Error(ExitCode::cannot_write, "no folder", "Make one."); });
    expect_fault(fault_of([&] { findings.settle(ranks); }), ExitCode::unavailable,
                 {"5 problems", "1. no GPU on node0", "node3 (and 3 more like this)", "5. no folder\n     Make one."});
  });
}

TEST(Findings, WarningsStopNothing) {
  LoneRank rank;
  Findings findings;
  findings.warn("a GPU is idle", "Use it.");
  EXPECT_NO_THROW(findings.settle(rank));
}

}  // namespace
}  // namespace hpctrain::test
