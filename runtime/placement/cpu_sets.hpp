#pragma once

#include <string_view>
#include <vector>

#include "runtime/placement/hosts.hpp"

namespace hpctrain::placement {

/// The operating system's CPU numbers, ascending.
using CpuSet = std::vector<int>;

/// Parses the kernel's form, as in "0-7,64-71", which `format_ranges` writes.
CpuSet parse_cpu_list(std::string_view list);
CpuSet common_cpus(const CpuSet& one, const CpuSet& other);

struct CpuAssignment {
  CpuSet cpus;
  int threads = 1;  ///< a CPU that n ranks may use counts as 1/n for each
};

/// The CPUs of each of a host's ranks, within those it was allowed. `gpus` has each one's card, or is empty on the CPU
/// back end. Ranks that were bound one by one stay as they are. Others get whole NUMA nodes and never single cores,
/// which another job on the host might pick too.
std::vector<CpuAssignment> assign_cpus(const ClusterFacts& cluster, const HostRanks& ranks,
                                       const std::vector<const Card*>& gpus);

}  // namespace hpctrain::placement
