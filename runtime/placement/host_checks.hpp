#pragma once

#include <string>
#include <vector>

#include "runtime/placement/cpu_sets.hpp"
#include "runtime/placement/host_gpus.hpp"
#include "runtime/placement/report.hpp"

// What may still be wrong on a host whose ranks each have a GPU.

namespace hpctrain::placement {

/// Cards that NVML cannot read, or its absence. It applies to any host.
void check_nvml(const HostGpus& host, HostReport& report);

/// `matched` has each local rank's GPU.
void check_gpus(const HostGpus& host, const std::vector<int>& matched, bool listed_by_user, HostReport& report);

void check_cpus(const HostGpus& host, const std::vector<int>& matched, const std::vector<CpuShare>& shares,
                HostReport& report);

}  // namespace hpctrain::placement
