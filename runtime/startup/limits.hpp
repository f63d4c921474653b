#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/cluster/diagnostics.hpp"
#include "runtime/placement/job_placement.hpp"

namespace hpctrain::startup {

/// What the system allows this rank, in bytes. An empty limit is unlimited.
struct Limits {
  std::optional<uint64_t> locked_memory;
  std::optional<uint64_t> address_space;
  uint64_t free_shared_memory = 0;
  bool has_infiniband = false;
};

Limits read_limits();
std::string describe(const Limits& limits);

/// Warns of limits that break CUDA, NCCL or MPI for the rank at `rank_placement`, in a job of `ranks` ranks.
void check_limits(const Limits& limits, const placement::RankPlacement& rank_placement, config::DeviceKind device,
                  int ranks, cluster::Diagnostics& diagnostics);

}  // namespace hpctrain::startup
