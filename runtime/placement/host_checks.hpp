#pragma once

#include <string>
#include <vector>

#include "runtime/placement/cpu_sets.hpp"
#include "runtime/placement/host_gpus.hpp"
#include "runtime/placement/report.hpp"

// These checks find what may still be wrong on a host whose ranks each have a GPU.

namespace hpctrain::placement {

/// Reports cards that NVML cannot read, or that NVML is missing. It applies to any host.
void check_nvml(const HostGpus& host, HostReport& report);

/// `matched` has each local rank's GPU.
void check_gpus(const HostGpus& host, const std::vector<int>& matched, bool listed_by_user, HostReport& report);

void check_cpus(const HostGpus& host, const std::vector<int>& matched, const std::vector<CpuAssignment>& shares,
                HostReport& report);

}  // namespace hpctrain::placement
