#pragma once

#include <string>
#include <vector>

#include "runtime/cluster/placement/host_gpus.hpp"
#include "runtime/cluster/placement/host_lock.hpp"

namespace hpctrain {

struct Reservation {
  std::vector<std::string> uuids;
  std::vector<HostLock> locks;  ///< none if `uuids` are too few, so that another job may have them
};

/// Locks idle GPUs for those of a host's ranks that were assigned none.
Reservation reserve_idle_gpus(const HostGpus& host);

}  // namespace hpctrain
