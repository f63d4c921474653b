#pragma once

#include <vector>

#include "runtime/placement/facts.hpp"

namespace hpctrain::placement {

/// The ranks on one host, ascending. A rank's place here is its local rank.
using HostRanks = std::vector<int>;

/// The job's hosts, in the order of their first ranks. MPI's own grouping is only the launcher's belief, so it stands
/// where boot ids agree and no GPU can tell. Ranks with one host name and boot id, or that see one GPU, share a host
/// whatever it says.
std::vector<HostRanks> group_by_host(const ClusterFacts& cluster);

}  // namespace hpctrain::placement
