#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/placement/hosts.hpp"

namespace hpctrain::placement {

/// Why no rank can have a GPU, even though the job may use it.
enum class Obstacle { none, prohibited, held, mig };

/// One host's GPUs and who may use which. GPUs are numbered by their place in `gpus`, and ranks by local rank.
struct HostGpus {
  /// `wanted` is runtime.gpus. It refers to `facts` and `host_ranks`, which must outlive it.
  HostGpus(const ClusterFacts& facts, const HostRanks& host_ranks, const std::vector<std::string>& wanted);

  const RankFacts& facts(int local) const { return cluster.ranks[ranks[local]]; }
  const std::string& name() const { return facts(0).host; }
  int size() const { return static_cast<int>(ranks.size()); }
  Obstacle obstacle(int gpu) const;

  /// Returns the GPUs that each rank can take, best first. Ranks with no assignment may take only `reserved` ones.
  std::vector<std::vector<int>> choices(const std::vector<std::string>& reserved) const;
  /// How many ranks those choices leave without a GPU.
  int count_unplaced(const std::vector<std::string>& reserved) const;

  /// Returns the UUIDs of the fewest idle GPUs that place the unassigned ranks, or of all that could be had if those
  /// are too few. It keeps each GPU for which `try_lock` succeeds, and tries none that it does not need.
  std::vector<std::string> reserve(const std::function<bool(const std::string&)>& try_lock) const;

  const ClusterFacts& cluster;
  const HostRanks& ranks;
  std::vector<const Card*> gpus;          ///< one for each UUID that any rank sees
  std::vector<std::vector<int>> allowed;  ///< in the order given
  std::vector<bool> assigned;             ///< whether the user or the scheduler chose those
  std::vector<bool> wanted_found;         ///< for each item of `wanted`, whether a rank here may use it
};

}  // namespace hpctrain::placement
