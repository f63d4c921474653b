#pragma once

#include <vector>

#include "runtime/placement/facts.hpp"

namespace hpctrain::placement {

/// The ranks on one host, ascending. A rank's place here is its local rank.
using HostRanks = std::vector<int>;

/// Returns the job's hosts, in the order of their first ranks. MPI's grouping comes from the launcher and can be wrong:
/// ranks with the same host name and boot id, or that see the same GPU, share a host whatever MPI says, and MPI's
/// grouping is followed only where boot ids agree.
std::vector<HostRanks> group_by_host(const ClusterFacts& cluster);

}  // namespace hpctrain::placement
