#include "runtime/placement/gpu_diagnostics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "runtime/placement/gpu_lists.hpp"
#include "runtime/placement/matching.hpp"

namespace hpctrain::placement {
namespace {

std::vector<int> all_local_ranks(const HostGpus& host) {
  std::vector<int> locals(host.size());
  std::iota(locals.begin(), locals.end(), 0);
  return locals;
}

std::vector<int> gpus_allowed_to(const HostGpus& host, const std::vector<int>& locals) {
  std::vector<int> gpus;
  for (int gpu = 0; gpu < std::ssize(host.gpus); ++gpu) {
    const auto may_use = [&](int local) { return std::ranges::count(host.allowed[local], gpu) > 0; };
    if (std::ranges::any_of(locals, may_use)) gpus.push_back(gpu);
  }
  return gpus;
}

// As in " (CUDA_VISIBLE_DEVICES=0)".
std::string sources_of(const HostGpus& host, const std::vector<int>& locals, const std::vector<std::string>& wanted) {
  std::vector<std::string> sources;
  if (!wanted.empty()) sources.push_back(fmt::format("runtime.gpus = {}", short_list(wanted)));
  for (const int local : locals) {
    const Environment& environment = host.facts(local).environment;
    std::string source;
    if (environment.cuda_visible_devices) {
      source = fmt::format("CUDA_VISIBLE_DEVICES={}", *environment.cuda_visible_devices);
    } else if (!environment.grant_variable.empty()) {
      source = fmt::format("{}={}", environment.grant_variable, environment.grant);
    }
    if (!source.empty() && std::ranges::count(sources, source) == 0) sources.push_back(std::move(source));
  }
  return sources.empty() ? "" : fmt::format(" ({})", short_list(sources));
}

std::string advice_for_too_few(const HostGpus& host, int gpus, bool listed_by_user) {
  if (listed_by_user) return "List a GPU for each of a host's ranks in runtime.gpus, or run fewer ranks.";
  const Environment& environment = host.facts(0).environment;
  const bool on_first_host = host.ranks[0] == 0;
  if (environment.scheduler == Scheduler::slurm) {
    // On the batch host mpirun's ranks see all of the job's GPUs, and elsewhere those of one task.
    const bool per_task = environment.gpus_per_task > 0 || std::ssize(host.cluster.ranks[0].visible) > gpus;
    if (environment.launcher == Launcher::mpirun && !on_first_host && per_task &&
        gpus == std::max(1, environment.gpus_per_task)) {
      return fmt::format("Slurm gives mpirun's helper {} under --gpus-per-task={}. Ask for --gpus-per-node={} instead.",
                         gpus == 1 ? "one GPU" : counted(gpus, "GPU"), gpus, host.size() * gpus);
    }
    return "Ask for a GPU for each rank, with the same number for --ntasks-per-node and --gpus-per-node, and leave "
           "out --gpu-bind.";
  }
  if (environment.scheduler == Scheduler::grid_engine) {
    return "Ask for a GPU for each rank (-l gpu=1 counts for each slot), and start no more ranks on a host than it "
           "has granted GPUs.";
  }
  if (environment.cuda_visible_devices) {
    return "List a GPU for each of a host's ranks in CUDA_VISIBLE_DEVICES, or run fewer ranks there.";
  }
  return fmt::format("Run one rank for each GPU, as with mpirun --map-by ppr:{}:node.", std::max(1, gpus));
}

// Reports a rank for which CUDA lists no GPU, and returns whether it is one.
bool report_no_gpu(const HostGpus& host, int local, HostReport& report) {
  const RankFacts& facts = host.facts(local);
  if (!facts.visible.empty()) return false;
  const Machine& machine = host.cluster.machine_of(host.ranks[local]);
  const std::optional<std::string>& list = facts.environment.cuda_visible_devices;
  std::string problem = fmt::format("CUDA finds no GPU on {}{}", facts.host, sources_of(host, {local}, {}));
  if (!facts.cuda_fault.empty()) problem += fmt::format(": {}", facts.cuda_fault);
  if (machine.nvml == NvmlState::broken) problem += fmt::format(", and NVML says: {}", machine.nvml_fault);

  const bool names_none =
      list && (hides_all_gpus(*list) || (!machine.cards.empty() && predict_visible(list, machine.cards).empty()));
  const bool has_hardware = !machine.cards.empty() || machine.nvml == NvmlState::broken ||
                            (machine.nvml == NvmlState::missing && machine.has_device_files);
  const char* advice = "Run on a host with an NVIDIA GPU and its driver, or set runtime.device = cpu.";
  if (!facts.cuda_advice.empty()) {
    advice = facts.cuda_advice.c_str();
  } else if (names_none) {
    advice =
        "CUDA_VISIBLE_DEVICES must list GPUs that nvidia-smi -L shows there, each once. Correct it or unset it, "
        "or set runtime.device = cpu.";
  } else if (has_hardware) {
    advice =
        "Check the NVIDIA driver there with nvidia-smi: it must be loaded, and new enough for this build's "
        "CUDA. To train without GPUs, set runtime.device = cpu.";
  } else if (facts.environment.scheduler == Scheduler::slurm && !facts.environment.job_has_gpus) {
    advice = "Ask Slurm for GPUs with --gpus-per-node, or set runtime.device = cpu.";
  }
  report.fail(facts.host, std::move(problem), advice);
  return true;
}

// Reports GPUs that the scheduler names and this rank's host lacks, and returns whether there are any.
bool report_unknown_grant(const HostGpus& host, int local, HostReport& report) {
  const Environment& environment = host.facts(local).environment;
  if (environment.cuda_visible_devices || environment.grant_variable.empty()) return false;
  const std::vector<Card>& cards = host.cluster.machine_of(host.ranks[local]).cards;
  if (granted_cards(environment.grant, cards)) return false;
  report.fail(host.name(),
              fmt::format("{}={} names a GPU that is not among the {} on {}", environment.grant_variable,
                          environment.grant, cards.size(), host.name()),
              "The scheduler's labels are read as nvidia-smi's indices. Where they are not, set CUDA_VISIBLE_DEVICES "
              "on each host to the GPUs that they stand for.");
  return true;
}

const char* why_taken(const HostGpus& host, int gpu) {
  switch (host.obstacle(gpu)) {
    case Obstacle::prohibited: return "is in prohibited mode";
    case Obstacle::held: return "is in exclusive mode and held by another process";
    case Obstacle::mig: return "is a MIG device";
    case Obstacle::none: break;
  }
  return host.gpus[gpu]->busy() ? "is busy" : "is reserved by another hpctrain job";
}

void report_too_few_idle(const HostGpus& host, const std::vector<int>& gpus, const std::vector<std::string>& reserved,
                         HostReport& report) {
  std::vector<std::string> taken;
  for (const int gpu : gpus) {
    const Card& card = *host.gpus[gpu];
    // Every idle GPU that would place one more rank was tried, so its lock was refused.
    std::vector<std::string> with_it = reserved;
    with_it.push_back(card.uuid);
    const bool locked = host.count_unplaced(with_it) < host.count_unplaced(reserved);
    if (!locked && !card.busy() && host.obstacle(gpu) == Obstacle::none) continue;
    taken.push_back(fmt::format("{} {}", card_title(card), why_taken(host, gpu)));
  }
  report.fail(host.name(),
              fmt::format("{} runs {} but has {}: {}", host.name(), counted(host.size(), "rank"),
                          counted(std::ssize(gpus) - std::ssize(taken), "idle GPU"), short_list(taken)),
              "Wait for them, or run fewer ranks. To share a busy GPU on purpose, name it in runtime.gpus or "
              "CUDA_VISIBLE_DEVICES.");
}

void report_crowd(const HostGpus& host, const std::vector<int>& crowd, const std::vector<std::string>& wanted,
                  HostReport& report) {
  std::vector<int> ranks(crowd.size());
  std::ranges::transform(crowd, ranks.begin(), [&](int local) { return host.ranks[local]; });
  std::vector<std::string> titles;
  for (const int gpu : gpus_allowed_to(host, crowd)) titles.push_back(card_title(*host.gpus[gpu]));
  report.fail(host.name(),
              fmt::format("{} on {} may use {}{}", ranks_title(ranks), host.name(),
                          titles.empty() ? "no GPU" : fmt::format("only {} between them", short_list(titles)),
                          sources_of(host, crowd, wanted)),
              host.facts(0).environment.launcher == Launcher::srun
                  ? "Each rank needs a GPU of its own. Ask for --gpus-per-node, and leave out --gpu-bind."
                  : "Each rank needs a GPU of its own. Give all of a host's ranks the same list of GPUs.");
}

void report_obstacle(const HostGpus& host, Obstacle obstacle, const std::vector<int>& gpus, bool fatal,
                     HostReport& report) {
  std::vector<std::string> reasons;
  for (const int gpu : gpus) {
    if (host.obstacle(gpu) != obstacle) continue;
    reasons.push_back(fmt::format("{} {}", card_title(*host.gpus[gpu]), why_taken(host, gpu)));
  }
  if (reasons.empty()) return;
  const char* advice = "NCCL cannot join MIG devices. Run one rank on a slice, or ask for whole GPUs.";
  if (obstacle == Obstacle::prohibited) {
    advice = "Use another GPU, or ask an administrator to run nvidia-smi -c DEFAULT.";
  } else if (obstacle == Obstacle::held) {
    advice = "See who holds it with nvidia-smi. Wait for that process to end, or use another GPU.";
  }
  const std::string problem = fmt::format("on {}, {}", host.name(), short_list(reasons));
  if (fatal) {
    report.fail(host.name(), problem, advice);
  } else {
    report.warn(host.name(), problem + ", so the job uses others", advice);
  }
}

}  // namespace

void report_obstacles(const HostGpus& host, bool short_of_gpus, HostReport& report) {
  std::vector<int> locals = all_local_ranks(host);
  std::erase_if(locals, [&](int local) { return !host.assigned[local]; });
  const std::vector<int> gpus = gpus_allowed_to(host, locals);
  report_obstacle(host, Obstacle::prohibited, gpus, short_of_gpus, report);
  report_obstacle(host, Obstacle::held, gpus, short_of_gpus, report);
  // Waiting frees no MIG device, so it is named even where nothing assigned it.
  const std::vector<int> slices = short_of_gpus ? gpus_allowed_to(host, all_local_ranks(host)) : gpus;
  report_obstacle(host, Obstacle::mig, slices, short_of_gpus, report);
}

void diagnose_gpu_shortage(const HostGpus& host, const std::vector<std::string>& wanted,
                           const std::vector<std::string>& reserved, HostReport& report) {
  const std::vector<int> locals = all_local_ranks(host);
  for (const int local : locals) {
    if (report_no_gpu(host, local, report) || report_unknown_grant(host, local, report)) return;
  }
  report_obstacles(host, true, report);
  const std::vector<int> gpus = gpus_allowed_to(host, locals);
  const auto is_mig = [&](int gpu) { return host.obstacle(gpu) == Obstacle::mig; };
  if (!gpus.empty() && std::ranges::all_of(gpus, is_mig)) return;

  const int count = static_cast<int>(gpus.size());
  const std::vector<int> at_best = match_gpus(host.allowed, static_cast<int>(host.gpus.size()));
  if (count < host.size()) {
    report.fail(host.name(),
                fmt::format("{} runs {} but this job has {} there{}", host.name(), counted(host.size(), "rank"),
                            counted(count, "GPU"), sources_of(host, locals, wanted)),
                advice_for_too_few(host, count, !wanted.empty()));
  } else if (std::ranges::count(at_best, unmatched) > 0) {
    report_crowd(host, crowded_ranks(host.allowed, at_best), wanted, report);
  } else if (std::count(host.assigned.begin(), host.assigned.end(), false) > 0) {
    report_too_few_idle(host, gpus, reserved, report);
  }
}

}  // namespace hpctrain::placement
