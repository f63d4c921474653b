#include "runtime/placement/job_placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "models/backends/cuda/device/cuda_device.hpp"
#include "runtime/placement/exchange.hpp"
#include "runtime/placement/gpu_lists.hpp"
#include "runtime/placement/host/environment.hpp"
#include "runtime/placement/host/nvml.hpp"
#include "runtime/placement/host/reservation.hpp"
#include "runtime/placement/host/topology.hpp"
#include "runtime/placement/placement.hpp"

namespace hpctrain::placement {
namespace {

constexpr bool built_with_cuda = HPCTRAIN_HAS_CUDA;

std::string read_boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

// Looks for a GPU's own file, such as /dev/nvidia3, since the control files can exist without a GPU.
bool has_gpu_device_files() {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/dev", unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("nvidia") && name.size() > 6 && name[6] >= '0' && name[6] <= '9') return true;
  }
  return false;
}

models::cuda::Visibility ask_cuda() {
  if constexpr (built_with_cuda) return models::cuda::visible_gpus();
  return {};
}

cluster::Diagnostic no_cuda_back_end(bool asked_for) {
  return {
      ExitCode::unavailable,
      fmt::format("{}, but this build has no CUDA back end", asked_for ? "GPUs are asked for" : "this job has GPUs"),
      "Build again where the CUDA toolkit, cuDNN and NCCL are found, or set runtime.device = cpu."};
}

}  // namespace

struct JobPlacement::State {
  State(const config::RuntimeSettings& settings, cluster::MpiGroup& ranks) : rank(ranks.rank()) {
    mine.host = ranks.hosts()[rank];
    mine.boot_id = read_boot_id();
    mine.mpi_node = ranks.neighbours().front();
    mine.environment = read_environment(process_variables(), mine.host, ranks.hosts().front());
    topology.describe(mine);
    topology.describe(machine);
    if (settings.device == config::DeviceKind::cpu) return;
    nvml.emplace().describe(machine);
    machine.has_device_files = has_gpu_device_files();
    mine.visible = predict_visible(mine.environment.cuda_visible_devices, machine.cards);
  }

  Placement reserve_and_place(ClusterFacts cluster, const std::vector<std::string>& wanted, cluster::MpiGroup& ranks) {
    cluster.uses_all_reduce = uses_all_reduce;
    reservation = {};
    for (const HostRanks& host : group_by_host(cluster)) {
      if (host.front() == rank) reservation = reserve_idle_gpus(HostGpus(cluster, host, wanted));
    }
    exchange_reservations(ranks, reservation.uuids, cluster);
    return place_on_gpus(cluster, wanted);
  }

  /// Replaces the predicted list of visible GPUs by CUDA's, and returns whether they differ.
  bool correct_by_cuda() {
    models::cuda::Visibility truth;
    try {
      truth = ask_cuda();
    } catch (const Error& refusal) {
      truth.fault = refusal.what();
      mine.cuda_advice = refusal.advice();
    }
    const std::vector<int> predicted = std::exchange(mine.visible, {});
    bool differs = !truth.fault.empty();
    for (const models::cuda::VisibleGpu& gpu : truth.gpus) {
      differs |= std::ranges::find(machine.cards, gpu.uuid, &Card::uuid) == machine.cards.end();
      const int ordinal = static_cast<int>(mine.visible.size());
      mine.visible.push_back(adopt_card(machine, mine.environment.cuda_visible_devices, ordinal, gpu.uuid, gpu.name));
    }
    mine.cuda_fault = truth.fault;
    return differs || mine.visible != predicted;
  }

  Placement find_gpus(ClusterFacts cluster, const std::vector<std::string>& wanted, cluster::MpiGroup& ranks) {
    Placement placement = reserve_and_place(std::move(cluster), wanted, ranks);
    if (std::ranges::max(cluster::gather_values<char>(ranks, correct_by_cuda() ? 1 : 0)) == 0) return placement;
    return reserve_and_place(exchange_facts(ranks, mine, machine), wanted, ranks);
  }

  void apply_rank_placement() {
    const RankPlacement& rank_placement = rank_placements[rank];
    if (rank_placement.cpus != parse_cpu_list(mine.cpus)) topology.bind_threads(rank_placement.cpus);
    if (device == config::DeviceKind::cpu) return;
    const auto own =
        std::ranges::find(mine.visible, rank_placement.gpu_uuid, [&](int place) { return machine.cards[place].uuid; });
    cuda_ordinal = static_cast<int>(own - mine.visible.begin());
    topology.prefer_memory_near(parse_cpu_list(machine.cards[*own].near_cpus));
    // An assigned GPU is locked too, since it looks idle to other jobs until it has a context.
    if (auto lock = HostLock::try_take(rank_placement.gpu_uuid)) reservation.locks.push_back(std::move(*lock));
  }

  int rank;
  bool uses_all_reduce = true;
  Topology topology;
  std::optional<Nvml> nvml;
  RankFacts mine;
  Machine machine;
  Reservation reservation;
  config::DeviceKind device = config::DeviceKind::cpu;
  std::vector<RankPlacement> rank_placements;
  int cuda_ordinal = 0;
};

JobPlacement::JobPlacement(const config::RuntimeSettings& settings, bool uses_all_reduce, cluster::MpiGroup& ranks,
                           cluster::Diagnostics& diagnostics)
    : state_(std::make_unique<State>(settings, ranks)) {
  state_->uses_all_reduce = uses_all_reduce;
  ClusterFacts cluster = exchange_facts(ranks, state_->mine, state_->machine);
  state_->device = settings.device.value_or(settings.gpus.empty() ? choose_device(cluster) : config::DeviceKind::cuda);
  Placement placement;
  if (state_->device == config::DeviceKind::cpu) {
    placement = place_on_cpus(cluster);
    if (const auto& list = state_->mine.environment.cuda_visible_devices;
        !settings.device && list && !hides_all_gpus(*list)) {
      diagnostics.warn("CUDA_VISIBLE_DEVICES names GPUs, but no NVIDIA driver was found, so this job runs on the CPU",
                       "Set runtime.device to cuda to insist on GPUs, or to cpu if that is meant.");
    }
  } else if (built_with_cuda) {
    placement = state_->find_gpus(cluster, settings.gpus, ranks);
  } else {
    placement.diagnostics.push_back(no_cuda_back_end(settings.device || !settings.gpus.empty()));
  }
  bool placed = true;
  for (cluster::Diagnostic& diagnostic : placement.diagnostics) {
    placed &= diagnostic.code == ExitCode::success;
    diagnostics.add(std::move(diagnostic));
  }
  if (!placed) {
    state_->reservation = {};
    // The rest of the preflight still has to know who is on which host.
    state_->rank_placements = place_on_cpus(cluster).rank_placements;
    return;
  }
  state_->rank_placements = std::move(placement.rank_placements);
  state_->apply_rank_placement();
}

JobPlacement::~JobPlacement() = default;

config::DeviceKind JobPlacement::device() const { return state_->device; }

const std::vector<RankPlacement>& JobPlacement::rank_placements() const { return state_->rank_placements; }

int JobPlacement::cuda_ordinal() const { return state_->cuda_ordinal; }

std::optional<GpuUsage> JobPlacement::gpu_usage() const {
  if (state_->device == config::DeviceKind::cpu || !state_->nvml) return std::nullopt;
  return state_->nvml->usage(state_->rank_placements[state_->rank].gpu_uuid);
}

}  // namespace hpctrain::placement
