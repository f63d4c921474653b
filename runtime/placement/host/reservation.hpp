#pragma once

#include <string>
#include <vector>

#include "runtime/placement/host/host_lock.hpp"
#include "runtime/placement/host_gpus.hpp"

namespace hpctrain::placement {

struct Reservation {
  std::vector<std::string> uuids;
  std::vector<HostLock> locks;  ///< none if `uuids` are too few, so that another job may have them
};

/// Locks idle GPUs for those of a host's ranks that were assigned none.
Reservation reserve_idle_gpus(const HostGpus& host);

}  // namespace hpctrain::placement
