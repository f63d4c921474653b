#include "runtime/sweep/groups.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "tests/support/faults.hpp"

namespace hpctrain::sweep {
namespace {

using Groups = std::vector<std::vector<int>>;

TEST(Groups, StayWithinANodeHoweverTheRanksAreMapped) {
  EXPECT_EQ(form_groups({0, 0, 0, 0, 4, 4, 4, 4}, 2), (Groups{{0, 1}, {2, 3}, {4, 5}, {6, 7}}));
  EXPECT_EQ(form_groups({0, 1, 0, 1, 0, 1, 0, 1}, 4), (Groups{{0, 2, 4, 6}, {1, 3, 5, 7}}));
  EXPECT_EQ(form_groups({0, 0, 0, 3, 3, 3}, 2), (Groups{{0, 1}, {2, 5}, {3, 4}}));
  EXPECT_EQ(form_groups({0, 1, 2, 3, 0, 1, 2, 3}, 4), (Groups{{0, 1, 4, 5}, {2, 3, 6, 7}}));
}

TEST(Groups, TakeEveryRankOnceAndAsManyWithinANodeAsThereCanBe) {
  std::mt19937 random(1);
  for (int repeat = 0; repeat < 300; ++repeat) {
    const size_t size = 1 + random() % 5;
    std::vector<int> nodes(size * (1 + random() % 6));
    for (int& node : nodes) node = static_cast<int>(random() % 4);
    size_t possible = 0;
    for (int node = 0; node < 4; ++node) possible += std::ranges::count(nodes, node) / size;
    std::set<int> taken;
    size_t within = 0;
    for (const std::vector<int>& group : form_groups(nodes, static_cast<int64_t>(size))) {
      ASSERT_EQ(group.size(), size);
      ASSERT_TRUE(std::ranges::is_sorted(group));
      taken.insert(group.begin(), group.end());
      within += std::ranges::all_of(group, [&](int rank) { return nodes[rank] == nodes[group[0]]; }) ? 1 : 0;
    }
    ASSERT_EQ(taken.size(), nodes.size());
    ASSERT_EQ(within, possible);
  }
}

TEST(Groups, LeaveNoRankOver) {
  support::expect_fault(support::fault_of([] {
                          form_groups({0, 0, 0}, 2);
                        }),
                        ExitCode::bad_config, {"ranks_per_trial = 2", "3 ranks"});
}

}  // namespace
}  // namespace hpctrain::sweep
