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

namespace hpctrain::startup {

/// A rank's placement, its device and its collective.
struct Hardware {
  /// Places the ranks, runs the preflight, starts each rank's device and connects them. What `diagnostics` already
  /// holds is reported with the preflight's. All ranks call it.
  Hardware(const config::Settings& settings, cluster::MpiGroup& job, cluster::Diagnostics& diagnostics)
      : Hardware(settings, job, job, diagnostics) {}
  /// This form connects a rank only to its `group`.
  Hardware(const config::Settings& settings, cluster::MpiGroup& job, cluster::MpiGroup& group,
           cluster::Diagnostics& diagnostics);

  placement::JobPlacement job_placement;
  std::vector<placement::RankPlacement> rank_placements;  ///< of the connected ranks
  data::FoundFiles files;                                 ///< by rank 0's preflight
  std::filesystem::path index_dir;                        ///< for the shards' index, which all runs of the job share
  std::unique_ptr<models::Device> device;
  std::unique_ptr<collectives::Collective> collective;
  FreeMemory free_memory;
};

}  // namespace hpctrain::startup
