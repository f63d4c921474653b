#include "runtime/placement/host_checks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "runtime/placement/gpu_lists.hpp"

namespace hpctrain::placement {
namespace {

// One core launches the GPU's work while the other reads data.
constexpr int cores_to_feed_gpu = 2;

bool sees_gpu(const Machine& machine, const Card& gpu) {
  return std::ranges::find(machine.cards, gpu.uuid, &Card::uuid) != machine.cards.end();
}

// NVML ignores CUDA_VISIBLE_DEVICES, so only a device cgroup or a container hides a neighbour's GPU from it.
void check_isolation(const HostGpus& host, const std::vector<int>& matched, HostReport& report) {
  for (int local = 0; local < host.size(); ++local) {
    const Machine& machine = host.cluster.machine_of(host.ranks[local]);
    const auto unreadable = [](const Card& card) { return card.uuid.empty(); };
    if (machine.nvml != NvmlState::working || std::ranges::any_of(machine.cards, unreadable)) continue;
    for (int peer = 0; peer < host.size(); ++peer) {
      const Card& gpu = *host.gpus[matched[peer]];
      if (host.facts(peer).machine == host.facts(local).machine || gpu.cuda_only || sees_gpu(machine, gpu)) continue;
      const Environment& environment = host.facts(local).environment;
      std::string problem =
          fmt::format("the ranks on {} are isolated from each other's GPUs: rank {} cannot reach rank {}'s {}",
                      host.name(), host.ranks[local], host.ranks[peer], gpu.uuid);
      const char* const slurm_advice =
          "NCCL then loses NVLink, and may crash. Ask for --gpus-per-node in place of --gpus-per-task, or give srun "
          "--gpu-bind=none or --gres-flags=allow-task-sharing. With NCCL_P2P_DISABLE=1 the job runs as it is, slowly.";
      if (environment.scheduler != Scheduler::slurm) {
        report.warn(host.name(), std::move(problem),
                    "NCCL then loses NVLink, and may crash. Give each container or cgroup all of the job's GPUs on "
                    "its host, or set NCCL_P2P_DISABLE=1.");
      } else if (environment.p2p_disabled) {
        report.warn(host.name(), std::move(problem), slurm_advice);
      } else {
        report.fail(host.name(), std::move(problem), slurm_advice);
      }
      return;
    }
  }
}

// mpirun -x, and Grid Engine's qrsh -V, hand the first host's variables to the others. A correct CUDA_VISIBLE_DEVICES
// may well equal the first host's, so it is refused only on evidence: the scheduler's own list, or another job on that
// GPU.
bool check_copied_list(const HostGpus& host, int local, int gpu, HostReport& report) {
  const Environment& mine = host.facts(local).environment;
  const Environment& first = host.cluster.ranks[0].environment;
  if (host.ranks[0] == 0 || mine.launcher != Launcher::mpirun || mine.scheduler == Scheduler::none) return false;
  const Card& card = *host.gpus[gpu];
  std::string list;
  if (mine.cuda_visible_devices) {
    if (mine.cuda_visible_devices != first.cuda_visible_devices) return false;
    list = fmt::format("CUDA_VISIBLE_DEVICES={}", *mine.cuda_visible_devices);
  } else {
    if (mine.scheduler != Scheduler::grid_engine || mine.grant.empty() || mine.grant != first.grant) return false;
    list = fmt::format("{}={}", mine.grant_variable, mine.grant);
  }

  const Machine& machine = host.cluster.machine_of(host.ranks[local]);
  const bool has_own_grant = mine.cuda_visible_devices && !mine.grant.empty() && machine.nvml == NvmlState::working;
  const auto granted = has_own_grant ? granted_cards(mine.grant, machine.cards) : std::nullopt;
  std::string evidence;
  if (granted && std::ranges::none_of(*granted, [&](int place) { return machine.cards[place].uuid == card.uuid; })) {
    evidence = fmt::format("is not this job's ({}={})", mine.grant_variable, mine.grant);
  } else if (mine.scheduler == Scheduler::grid_engine && card.busy()) {
    evidence = "is busy there";
  } else {
    return false;
  }
  report.fail(host.name(),
              fmt::format("{} on {} seems copied from {}: {} {}", list, host.name(), host.cluster.ranks[0].host,
                          card_title(card), evidence),
              "Each host has its own GPUs. Do not pass the variable on with mpirun -x; under Grid Engine, which "
              "passes on all variables, unset it before mpirun.");
  return true;
}

void check_busy(const HostGpus& host, const std::vector<int>& matched, HostReport& report) {
  std::vector<std::string> busy;
  for (const int gpu : matched) {
    const Card& card = *host.gpus[gpu];
    if (!card.busy()) continue;
    busy.push_back(fmt::format("{} with {} free", card_title(card), format_bytes(card.free_bytes)));
  }
  if (busy.empty()) return;
  report.warn(host.name(), fmt::format("this job is to use a busy GPU on {}: {}", host.name(), short_list(busy)),
              "Sharing it slows every rank. See who else is on it with nvidia-smi, or use another.");
}

void check_unused(const HostGpus& host, const std::vector<int>& matched, HostReport& report) {
  std::vector<bool> unused(host.gpus.size());
  for (int local = 0; local < host.size(); ++local) {
    if (!host.assigned[local]) continue;
    for (const int gpu : host.allowed[local]) unused[gpu] = host.obstacle(gpu) == Obstacle::none;
  }
  for (const int gpu : matched) unused[gpu] = false;
  std::vector<std::string> titles;
  for (size_t gpu = 0; gpu < unused.size(); ++gpu) {
    if (unused[gpu]) titles.push_back(card_title(*host.gpus[gpu]));
  }
  if (titles.empty()) return;
  report.warn(host.name(),
              fmt::format("{} runs {}, which leaves this job's {} idle", host.name(), counted(host.size(), "rank"),
                          short_list(titles)),
              host.facts(0).environment.scheduler == Scheduler::slurm
                  ? "Start one rank for each GPU with --ntasks-per-node and srun or mpirun, or ask for fewer GPUs."
                  : "Start one rank for each GPU with mpirun, or ask for fewer GPUs.");
}

void check_assignment(const HostGpus& host, HostReport& report) {
  const Scheduler scheduler = host.facts(0).environment.scheduler;
  if (host.assigned[0] || scheduler == Scheduler::none) return;
  const bool slurm = scheduler == Scheduler::slurm;
  report.warn(host.name(),
              fmt::format("{} assigned no GPUs on {}, so this job takes idle ones", slurm ? "Slurm" : "Grid Engine",
                          host.name()),
              slurm ? "Another job may be given the same. Ask for --gpus-per-node, and leave out --gpu-bind=none."
                    : "Another program may take the same. Name the GPUs by UUID in runtime.gpus, or ask an "
                      "administrator to set CUDA_VISIBLE_DEVICES in a prolog.");
}

const char* advice_for_few_cpus(const RankFacts& facts, bool has_whole_host) {
  const Environment& environment = facts.environment;
  if (has_whole_host && environment.cpus_per_task == 0) return "Run fewer ranks there, or use a host with more CPUs.";
  const bool mpirun = environment.launcher == Launcher::mpirun;
  if (environment.scheduler == Scheduler::slurm) {
    return mpirun ? "Ask for --cpus-per-task=4 or more, and give mpirun --bind-to none."
                  : "Give sbatch and srun --cpus-per-task=4 or more.";
  }
  if (environment.scheduler == Scheduler::grid_engine) {
    return "Ask for several slots for each rank, and give mpirun --bind-to none.";
  }
  return mpirun ? "Give mpirun --bind-to none, or --map-by slot:PE=4." : "Allow the process more CPUs.";
}

}  // namespace

void check_nvml(const HostGpus& host, HostReport& report) {
  int reviewed = -1;
  for (int local = 0; local < host.size(); ++local) {
    if (host.facts(local).machine == reviewed) continue;
    reviewed = host.facts(local).machine;
    const Machine& machine = host.cluster.machines[reviewed];
    if (machine.nvml != NvmlState::working && !machine.cards.empty()) {
      report.warn(host.name(), fmt::format("NVML is not available on {}: {}", host.name(), machine.nvml_fault),
                  "Without it busy GPUs cannot be told from idle ones, nor their use reported. It comes with the "
                  "driver, as libnvidia-ml.so.1.");
    }
    std::vector<std::string> faults;
    for (const Card& card : machine.cards) {
      if (!card.fault.empty()) faults.push_back(fmt::format("{}: {}", card_title(card), card.fault));
    }
    if (faults.empty()) continue;
    report.warn(host.name(), fmt::format("on {}, NVML fails on {}", host.name(), short_list(faults)),
                "NCCL asks about every card, even those outside the job, and may fail on this one. If it does, "
                "avoid that host and tell an administrator.");
  }
}

void check_gpus(const HostGpus& host, const std::vector<int>& matched, bool listed_by_user, HostReport& report) {
  for (int local = 0; local < host.size(); ++local) {
    if (check_copied_list(host, local, matched[local], report)) return;
  }
  if (host.cluster.uses_all_reduce) check_isolation(host, matched, report);
  check_assignment(host, report);
  check_busy(host, matched, report);
  if (!listed_by_user) check_unused(host, matched, report);
}

void check_cpus(const HostGpus& host, const std::vector<int>& matched, const std::vector<CpuAssignment>& shares,
                HostReport& report) {
  for (int local = 0; local < host.size(); ++local) {
    const Machine& machine = host.cluster.machine_of(host.ranks[local]);
    const CpuAssignment& share = shares[local];
    const Card& card = *host.gpus[matched[local]];
    const bool has_whole_host = std::ssize(share.cpus) >= machine.cpu_count;
    if (share.threads < std::min(cores_to_feed_gpu * machine.cpus_per_core, machine.cpu_count)) {
      report.warn(
          host.name(),
          fmt::format("rank {} on {} has too few CPUs to feed {}: its share of CPUs {} is at most {}",
                      host.ranks[local], host.name(), card_title(card), format_ranges(share.cpus), share.threads),
          advice_for_few_cpus(host.facts(local), has_whole_host));
      return;
    }
    if (!card.near_cpus.empty() && common_cpus(share.cpus, parse_cpu_list(card.near_cpus)).empty()) {
      report.warn(host.name(),
                  fmt::format("rank {} on {} is bound to CPUs {}, but {} is near CPUs {}", host.ranks[local],
                              host.name(), format_ranges(share.cpus), card_title(card), card.near_cpus),
                  "Copies to the GPU then cross sockets. Leave binding to hpctrain, with mpirun --bind-to none or "
                  "srun --cpu-bind=none.");
      return;
    }
  }
}

}  // namespace hpctrain::placement
