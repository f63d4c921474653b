#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "core/text.hpp"
#include "runtime/placement/cpu_sets.hpp"
#include "tests/runtime/placement/clusters.hpp"

namespace hpctrain::placement::test {
namespace {

/// A cluster, and what each rank may use, worked out apart from the code under test.
class RandomCluster {
 public:
  explicit RandomCluster(unsigned seed) : random_(seed) {
    std::vector<Machine> hosts(1 + below(3));
    for (int host = 0; host < std::ssize(hosts); ++host) hosts[host] = random_machine(host);
    const bool bound = below(2) == 0;
    const std::string common_cpus = random_cpus();
    for (int count = 1 + below(7); count > 0; --count) {
      const int host = below(std::ssize(hosts));
      add_rank(host, hosts[host], bound ? random_cpus() : common_cpus);
    }
  }

  Cluster cluster;
  std::set<std::string> locked;
  std::vector<std::set<std::string>> usable;

 private:
  int below(int64_t limit) { return static_cast<int>(random_() % limit); }

  std::string random_cpus() {
    const int first = below(32);
    return fmt::format("{}-{}", first, first + below(32 - first));
  }

  Machine random_machine(int host) {
    Machine made = machine(host, 2 + below(5));
    for (Card& card : made.cards) {
      card.occupied = below(6) == 0;
      if (below(4) == 0) card.mode = below(4) == 0 ? ComputeMode::prohibited : ComputeMode::exclusive;
      if (below(8) == 0) locked.insert(card.uuid);
    }
    return made;
  }

  std::vector<int> some_of(int64_t count) {
    std::vector<int> picks(count);
    std::iota(picks.begin(), picks.end(), 0);
    std::shuffle(picks.begin(), picks.end(), random_);
    picks.resize(1 + below(count));
    return picks;
  }

  void add_rank(int host, Machine seen, const std::string& cpus) {
    if (below(4) == 0) {
      const std::vector<int> kept = some_of(std::ssize(seen.cards));
      seen = confined(seen, {kept.begin(), kept.end()});
    }
    enum Form { unassigned, indices, uuids, labels };
    const int form = below(4);
    std::vector<int> picks = some_of(std::ssize(seen.cards));
    if (form == unassigned) picks = predict_visible({}, seen.cards);
    std::vector<std::string> names;
    std::set<std::string>& mine = usable.emplace_back();
    for (const int pick : picks) {
      const Card& card = seen.cards[pick];
      names.push_back(form == uuids ? card.uuid : fmt::format("{}{}", form == labels ? "gpu" : "", pick));
      if (card.mode == ComputeMode::prohibited || (card.mode == ComputeMode::exclusive && card.occupied)) continue;
      if (form != unassigned || !(card.occupied || locked.contains(card.uuid))) mine.insert(card.uuid);
    }
    Variables variables;
    if (form == indices || form == uuids) variables = visible(join(names, ","));
    if (form == labels) variables = {{"SGE_HGR_gpu", join(names, " ")}};
    cluster.add(host, seen, 1, variables, cpus);
  }

  std::mt19937 random_;
};

bool can_place(const std::vector<std::set<std::string>>& usable, std::set<std::string>& taken) {
  if (taken.size() == usable.size()) return true;
  for (const std::string& gpu : usable[taken.size()]) {
    if (!taken.insert(gpu).second) continue;
    if (can_place(usable, taken)) return true;
    taken.erase(gpu);
  }
  return false;
}

void expect_cpus_allowed(const Cluster& cluster, const Placement& placement) {
  for (size_t rank = 0; rank < placement.rank_placements.size(); ++rank) {
    const RankPlacement& rank_placement = placement.rank_placements[rank];
    EXPECT_TRUE(std::ranges::includes(parse_cpu_list(cluster.ranks[rank].cpus), rank_placement.cpus));
    EXPECT_GE(rank_placement.threads, 1);
    EXPECT_LE(rank_placement.threads, std::ssize(rank_placement.cpus));
  }
}

TEST(RandomClusters, RanksGetDistinctAllowedGpusWheneverThatIsPossible) {
  constexpr int clusters = 3000;
  int placed = 0;
  for (unsigned seed = 0; seed < clusters && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomCluster random(seed);
    const Placement placement = random.cluster.place({}, random.locked);
    std::set<std::string> by_brute_force;
    ASSERT_EQ(!is_refused(placement), can_place(random.usable, by_brute_force));
    if (is_refused(placement)) continue;
    ++placed;
    std::set<std::string> taken;
    for (size_t rank = 0; rank < placement.rank_placements.size(); ++rank) {
      EXPECT_TRUE(taken.insert(placement.rank_placements[rank].gpu_uuid).second);
      EXPECT_TRUE(random.usable[rank].contains(placement.rank_placements[rank].gpu_uuid));
    }
    expect_cpus_allowed(random.cluster, placement);
  }
  EXPECT_GT(placed, clusters / 5);
  EXPECT_LT(placed, clusters * 4 / 5);
}

TEST(RandomClusters, TheCpuBackEndUsesAllAllowedCpusAndNoOthers) {
  for (unsigned seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Cluster cluster = RandomCluster(seed).cluster;
    const Placement placement = place_on_cpus(cluster);
    expect_cpus_allowed(cluster, placement);
    std::set<std::pair<std::string, int>> allowed;
    std::set<std::pair<std::string, int>> used;
    for (size_t rank = 0; rank < cluster.ranks.size(); ++rank) {
      for (const int cpu : parse_cpu_list(cluster.ranks[rank].cpus)) allowed.emplace(cluster.ranks[rank].host, cpu);
      for (const int cpu : placement.rank_placements[rank].cpus)
        used.emplace(placement.rank_placements[rank].host, cpu);
    }
    EXPECT_EQ(used, allowed);
  }
}

}  // namespace
}  // namespace hpctrain::placement::test
