#include "runtime/train/hardware.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "core/log.hpp"
#include "core/text.hpp"
#include "models/cpu/cpu_device.hpp"
#include "runtime/collectives/mpi_collective.hpp"
#include "runtime/collectives/nccl_collective.hpp"
#include "runtime/collectives/warm_up.hpp"

namespace hpctrain {
namespace {

constexpr bool has_cpu_back_end = HPCTRAIN_HAS_CPU;
constexpr bool has_cuda_back_end = HPCTRAIN_HAS_CUDA;

// A CPU that several ranks may use counts for each in part.
int share_of_cpus(MpiGroup& ranks) {
  cpu_set_t mine;
  sched_getaffinity(0, sizeof(mine), &mine);
  const std::vector<cpu_set_t> all = gather_values(ranks, mine);
  double share = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mine)) continue;
    share += 1.0 / std::ranges::count_if(ranks.neighbours(), [&](int rank) { return CPU_ISSET(cpu, &all[rank]); });
  }
  return std::max(1, static_cast<int>(share + 1e-6));
}

Hardware start_cpu(const RuntimeSettings& settings, MpiGroup& ranks) {
  if constexpr (has_cpu_back_end) {
    const int threads = static_cast<int>(settings.threads.value_or(share_of_cpus(ranks)));
    return {cpu::make_device(threads, static_cast<int>(ranks.neighbours().size())),
            ranks.size() > 1 ? make_mpi_collective(ranks) : make_lone_collective()};
  }
  throw Error(ExitCode::unavailable, "this build has no CPU back end", "Install oneDNN and build again, or use GPUs.");
}

Hardware start_cuda(MpiGroup& ranks) {
  if constexpr (has_cuda_back_end) {
    const auto local_rank = std::ranges::find(ranks.neighbours(), ranks.rank()) - ranks.neighbours().begin();
    const cuda::Visibility visible = cuda::visible_gpus();
    if (visible.gpus.size() < ranks.neighbours().size()) {
      throw Error(
          ExitCode::unavailable,
          fmt::format("{} runs {} but this job has {} there {}", ranks.hosts()[ranks.rank()],
                      counted(ranks.neighbours().size(), "rank"), counted(visible.gpus.size(), "GPU"), visible.fault),
          "Run one rank for each GPU, or set runtime.device = cpu.");
    }
    auto device = cuda::make_device(static_cast<int>(local_rank));
    auto collective = ranks.size() > 1 ? make_nccl_collective(*device, ranks, ranks.monitor()) : make_lone_collective();
    return {std::move(device), std::move(collective)};
  }
  throw Error(ExitCode::unavailable, "this build has no CUDA back end",
              "Build again where the CUDA toolkit, cuDNN and NCCL are found, or set runtime.device = cpu.");
}

bool any_rank_sees_a_gpu(MpiGroup& ranks) {
  if constexpr (has_cuda_back_end) return std::ranges::max(gather_values(ranks, cuda::visible_gpus().gpus.size())) > 0;
  return false;
}

}  // namespace

Hardware start_hardware(const RuntimeSettings& settings, MpiGroup& ranks) {
  const bool on_gpus = settings.device ? settings.device == DeviceKind::cuda : any_rank_sees_a_gpu(ranks);
  Hardware hardware = on_gpus ? start_cuda(ranks) : start_cpu(settings, ranks);
  if (ranks.size() > 1) warm_up(*hardware.collective, *hardware.device, ranks, ranks.monitor());
  log::info(fmt::format("{} on {}", counted(ranks.size(), "rank"), hardware.device->name()));
  return hardware;
}

}  // namespace hpctrain
