#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "io/config/settings.hpp"
#include "io/data/index/file_patterns.hpp"
#include "models/backends/device.hpp"
#include "runtime/collectives/collective.hpp"
#include "runtime/placement/job_placement.hpp"
#include "runtime/startup/memory_budget.hpp"

namespace hpctrain {

/// Where a rank sits, what it computes on, and what it sums through.
struct Hardware {
  /// Places the ranks, runs the preflight, starts each rank's device and connects them. What `diagnostics` already
  /// holds is reported with the preflight's. All ranks call it.
  Hardware(const Settings& settings, MpiGroup& job, Diagnostics& diagnostics)
      : Hardware(settings, job, job, diagnostics) {}
  /// Likewise, but a rank is connected only to its `group`.
  Hardware(const Settings& settings, MpiGroup& job, MpiGroup& group, Diagnostics& diagnostics);

  JobPlacement job_placement;
  std::vector<RankPlacement> rank_placements;  ///< of the connected ranks
  FoundFiles files;                            ///< by rank 0's preflight
  std::filesystem::path index_dir;             ///< for the shards' index, which all runs of the job share
  std::unique_ptr<Device> device;
  std::unique_ptr<Collective> collective;
  FreeMemory free_memory;
};

}  // namespace hpctrain
