#pragma once

#include <hwloc.h>

#include "core/handle.hpp"
#include "runtime/placement/cpu_sets.hpp"

namespace hpctrain::placement {

/// This host's CPUs and memory. Binding only helps speed, so a system that refuses it is no fault.
class Topology {
 public:
  Topology();

  /// Fills in the NUMA nodes and the counts of CPUs, for the whole host.
  void describe(Machine& machine) const;
  /// Fills in the CPUs that this process may use, and whether OpenMP binds threads to them.
  void describe(RankFacts& facts) const;

  /// Binds all of the process's threads, present and future.
  void bind_threads(const CpuSet& cpus) const;
  /// Sets a preferred NUMA policy for this thread and those that it starts. A policy from numactl or the like is kept.
  void prefer_memory_near(const CpuSet& cpus) const;

 private:
  Handle<hwloc_topology_t, hwloc_topology_destroy> topology_;
};

}  // namespace hpctrain::placement
