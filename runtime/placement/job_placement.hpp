#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/config/settings.hpp"
#include "runtime/cluster/diagnostics.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::placement {

/// Where one rank runs.
struct RankPlacement {
  int rank = 0;  ///< in the job, by which messages name it even in a group
  std::string host;
  int local_rank = 0;
  int ranks_on_host = 1;
  std::string gpu_uuid;  ///< this and the next two are empty on the CPU
  std::string gpu_name;
  std::optional<uint64_t> gpu_free_bytes;
  std::vector<int> cpus;  ///< the system's numbers, ascending
  int threads = 1;        ///< how many of them it may keep busy
};

struct GpuUsage {
  int utilisation = 0;  ///< percent, over the driver's last sampling period
  uint64_t used_bytes = 0;
  uint64_t total_bytes = 0;
};

/// The placement of all ranks. It holds the locks on this rank's GPUs for as long as it lives.
class JobPlacement {
 public:
  /// Places every rank, and binds this one's threads and memory. It makes no CUDA context. All ranks call it.
  /// What stands in the way goes to `diagnostics`; if that is a fault, the placements have no GPUs.
  /// `uses_all_reduce` is as in ClusterFacts.
  JobPlacement(const config::RuntimeSettings& settings, bool uses_all_reduce, cluster::MpiGroup& ranks,
               cluster::Diagnostics& diagnostics);
  JobPlacement(const JobPlacement&) = delete;
  JobPlacement& operator=(const JobPlacement&) = delete;
  ~JobPlacement();

  /// It is the same on all ranks.
  config::DeviceKind device() const;
  /// These are indexed by rank, and are the same on all ranks.
  const std::vector<RankPlacement>& rank_placements() const;
  /// CUDA's number, in this process, for this rank's GPU.
  int cuda_ordinal() const;
  /// Returns the usage of this rank's GPU, if NVML can tell.
  std::optional<GpuUsage> gpu_usage() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hpctrain::placement
