#include "runtime/placement/hosts.hpp"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

namespace hpctrain::placement {
namespace {

/// A union-find over ranks, in which the lowest rank represents each set.
class RankSets {
 public:
  explicit RankSets(size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  int lowest(int rank) {
    while (parents_[rank] != rank) rank = parents_[rank] = parents_[parents_[rank]];
    return rank;
  }

  void unite(int one, int other) {
    one = lowest(one);
    other = lowest(other);
    parents_[std::max(one, other)] = std::min(one, other);
  }

 private:
  std::vector<int> parents_;
};

}  // namespace

std::vector<HostRanks> group_by_host(const ClusterFacts& cluster) {
  const int size = static_cast<int>(cluster.ranks.size());
  RankSets sets(size);
  std::unordered_map<std::string, int> first_with_name;
  std::unordered_map<std::string_view, int> first_with_gpu;
  std::vector<int> first_with_machine(cluster.machines.size(), -1);
  for (int rank = 0; rank < size; ++rank) {
    const RankFacts& facts = cluster.ranks[rank];
    const std::vector<Card>& cards = cluster.machine_of(rank).cards;
    sets.unite(rank, first_with_name.try_emplace(facts.host + ' ' + facts.boot_id, rank).first->second);
    if (cards.empty() && facts.boot_id == cluster.ranks[facts.mpi_node].boot_id) sets.unite(rank, facts.mpi_node);
    if (int& first = first_with_machine[facts.machine]; first < 0) {
      first = rank;
      for (const Card& card : cards) {
        if (!card.uuid.empty()) sets.unite(rank, first_with_gpu.try_emplace(card.uuid, rank).first->second);
      }
    } else if (!cards.empty()) {
      sets.unite(rank, first);
    }
  }
  std::vector<HostRanks> hosts;
  std::vector<size_t> host_of(size);
  for (int rank = 0; rank < size; ++rank) {
    const int lowest = sets.lowest(rank);
    if (lowest == rank) {
      host_of[rank] = hosts.size();
      hosts.emplace_back();
    }
    hosts[host_of[lowest]].push_back(rank);
  }
  return hosts;
}

}  // namespace hpctrain::placement
