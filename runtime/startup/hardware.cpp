#include "runtime/startup/hardware.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <string_view>

#include "core/log.hpp"
#include "core/text.hpp"
#include "models/backends/cpu/device/cpu_device.hpp"
#include "runtime/collectives/mpi_collective.hpp"
#include "runtime/collectives/nccl_collective.hpp"
#include "runtime/collectives/warm_up.hpp"
#include "runtime/startup/preflight.hpp"

namespace hpctrain::startup {
namespace {

std::unique_ptr<models::Device> start_device(const config::RuntimeSettings& settings,
                                             const placement::JobPlacement& job_placement,
                                             const placement::RankPlacement& rank_placement) {
  if constexpr (HPCTRAIN_HAS_CUDA) {
    if (job_placement.device() == config::DeviceKind::cuda)
      return models::cuda::make_device(job_placement.cuda_ordinal());
  }
  if constexpr (HPCTRAIN_HAS_CPU)
    return models::cpu::make_device(static_cast<int>(settings.threads.value_or(rank_placement.threads)),
                                    rank_placement.ranks_on_host);
  throw Error(ExitCode::unavailable, "this build has no CPU back end", "Install oneDNN and build again, or use GPUs.");
}

// Reductions inside an NVSwitch (NVLS) need not repeat bit for bit: https://github.com/NVIDIA/nccl/issues/1497.
// NCCL_ALGO=^NVLS would leave NVLSTree on.
void disable_nvls(cluster::Diagnostics& diagnostics) {
  const char* given = std::getenv("NCCL_NVLS_ENABLE");
  if (given == nullptr || *given == 0) {
    setenv("NCCL_NVLS_ENABLE", "0", 1);
  } else if (std::string_view(given) != "0") {
    diagnostics.warn(
        fmt::format("with NCCL_NVLS_ENABLE={}, all-reduces on hosts with an NVSwitch may differ from run to run",
                    given),
        "Unset it to get the same bits every time.");
  }
}

std::unique_ptr<collectives::Collective> connect(config::DeviceKind kind, models::Device& device,
                                                 cluster::MpiGroup& ranks) {
  if (ranks.size() == 1) return collectives::make_single_rank_collective();
  if constexpr (HPCTRAIN_HAS_CUDA) {
    if (kind == config::DeviceKind::cuda)
      return collectives::make_nccl_collective(dynamic_cast<models::cuda::CudaDevice&>(device), ranks, ranks.monitor());
  }
  return collectives::make_mpi_collective(ranks);
}

double try_all_reduce(collectives::Collective& collective, models::Device& device, cluster::MpiGroup& ranks) {
  try {
    return collectives::warm_up(collective, device, ranks, ranks.monitor());
  } catch (const Error& fault) {
    // The job is aborted, since the destructor of a failed collective may block for ever.
    ranks.monitor().abort_job({ExitCode::unavailable, fault.what(), fault.advice()});
  }
}

}  // namespace

Hardware::Hardware(const config::Settings& settings, cluster::MpiGroup& job, cluster::MpiGroup& group,
                   cluster::Diagnostics& diagnostics)
    : job_placement(settings.runtime, group.size() > 1, job, diagnostics), index_dir(settings.output.dir) {
  // A sweep's trials share their group's communicator, and any of them may ask for determinism.
  const bool must_repeat = settings.train.deterministic || &group != &job;
  if (must_repeat && job_placement.device() == config::DeviceKind::cuda && group.size() > 1) disable_nvls(diagnostics);
  files = run_preflight(settings, job_placement, job, diagnostics);
  diagnostics.settle(job);

  for (const int member : group.members()) rank_placements.push_back(job_placement.rank_placements()[member]);
  const placement::RankPlacement& rank_placement = rank_placements[group.rank()];
  try {
    device = start_device(settings.runtime, job_placement, rank_placement);
  } catch (const Error& fault) {
    diagnostics.add({fault.code(), fmt::format("on {}, {}", rank_placement.host, fault.what()), fault.advice()});
  }
  diagnostics.settle(job);

  try {
    collective = connect(job_placement.device(), *device, group);
  } catch (const Error& fault) {
    // Even if all ranks fail, NCCL's message is about this rank's host.
    throw cluster::on_rank(fault, job.rank(), rank_placement.host);
  }
  std::string summary = fmt::format("{} on {}", counted(job.size(), "rank"), device->name());
  if (group.size() < job.size()) summary += fmt::format(", in groups of {}", group.size());
  if (group.size() > 1) {
    summary += fmt::format("; a trial all-reduce was right, at {:.2f} GB/s",
                           try_all_reduce(*collective, *device, group) / 1e9);
  }
  log::info(summary);
}

}  // namespace hpctrain::startup
