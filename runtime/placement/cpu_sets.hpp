#pragma once

#include <string_view>
#include <vector>

#include "runtime/placement/hosts.hpp"

namespace hpctrain::placement {

/// The system's numbers, ascending.
using CpuSet = std::vector<int>;

/// From the kernel's form, as in "0-7,64-71", which `format_ranges` writes.
CpuSet parse_cpu_list(std::string_view list);
CpuSet common_cpus(const CpuSet& one, const CpuSet& other);

struct CpuShare {
  CpuSet cpus;
  int threads = 1;  ///< a CPU that several ranks may use counts for each in part
};

/// The CPUs of each of a host's ranks, within those it was allowed. `gpus` has each one's card, or is empty on the CPU
/// back end. Ranks that were bound one by one stay as they are. Others get whole NUMA nodes and never single cores,
/// which another job on the host might pick too.
std::vector<CpuShare> share_cpus(const ClusterFacts& cluster, const HostRanks& ranks,
                                 const std::vector<const Card*>& gpus);

}  // namespace hpctrain::placement
