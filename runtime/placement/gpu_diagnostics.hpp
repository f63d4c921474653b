#pragma once

#include <string>
#include <vector>

#include "runtime/placement/host_gpus.hpp"
#include "runtime/placement/report.hpp"

namespace hpctrain::placement {

/// Names the GPUs assigned to the job that no rank can have: as faults if the host is `short_of_gpus`, else as
/// warnings.
void report_obstacles(const HostGpus& host, bool short_of_gpus, HostReport& report);

/// Says why some of a host's ranks have no GPU, with advice that fits the launcher. `wanted` is runtime.gpus.
void diagnose_gpu_shortage(const HostGpus& host, const std::vector<std::string>& wanted,
                           const std::vector<std::string>& reserved, HostReport& report);

}  // namespace hpctrain::placement
