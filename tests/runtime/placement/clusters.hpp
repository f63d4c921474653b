#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "runtime/placement/gpu_lists.hpp"
#include "runtime/placement/host/environment.hpp"
#include "runtime/placement/host_gpus.hpp"
#include "runtime/placement/placement.hpp"

// These helpers describe made-up clusters, so that placement can be tested without hardware.

namespace hpctrain::placement::test {

inline constexpr uint64_t gibibyte = uint64_t{1} << 30;

/// Card `index` of host `host`, as in "GPU-0002000a-..." for card 10 of node2.
inline std::string uuid(int host, int index) {
  return fmt::format("GPU-{:04x}{:04x}-0000-0000-0000-000000000000", host, index);
}

/// Two sockets of 16 CPUs, with the first half of the cards on the first.
inline Machine machine(int host, int gpus) {
  Machine made{
      .nvml = NvmlState::working, .has_device_files = gpus > 0, .numa_nodes = {"0-15", "16-31"}, .cpu_count = 32};
  for (int index = 0; index < gpus; ++index) {
    made.cards.push_back({.index = index,
                          .uuid = uuid(host, index),
                          .name = "H100",
                          .free_bytes = 79 * gibibyte,
                          .total_bytes = 80 * gibibyte,
                          .near_cpus = made.numa_nodes[2 * index / gpus]});
  }
  return made;
}

/// What a device cgroup leaves of a host.
inline Machine confined(Machine whole, const std::set<int>& kept) {
  std::erase_if(whole.cards, [&](const Card& card) { return !kept.contains(card.index); });
  for (int index = 0; Card & card : whole.cards) card.index = index++;
  return whole;
}

inline Variables operator+(Variables one, const Variables& other) {
  one.insert(other.begin(), other.end());
  return one;
}

inline Variables visible(const std::string& list) { return {{"CUDA_VISIBLE_DEVICES", list}}; }
inline const Variables mpirun = {{"OMPI_COMM_WORLD_SIZE", "8"}};
inline const Variables sbatch = {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_NODELIST", "node[1-999]"}};
inline const Variables srun = sbatch + Variables{{"SLURM_STEP_ID", "0"}};
inline const Variables qsub = mpirun + Variables{{"JOB_ID", "7"}, {"SGE_ROOT", "/opt/sge"}};

struct Cluster : ClusterFacts {
  /// Adds ranks on `host` that see it as `seen`.
  Cluster& add(int host, const Machine& seen, int count, const Variables& variables = {},
               const std::string& cpus = "0-31") {
    machines.push_back(seen);
    RankFacts facts{.host = fmt::format("node{}", host),
                    .boot_id = fmt::format("boot{}", host),
                    .cpus = cpus,
                    .machine = static_cast<int>(machines.size()) - 1};
    facts.mpi_node = static_cast<int>(std::ranges::find(ranks, facts.host, &RankFacts::host) - ranks.begin());
    facts.environment = read_environment(variables, facts.host, ranks.empty() ? facts.host : ranks[0].host);
    facts.visible = predict_visible(facts.environment.cuda_visible_devices, seen.cards);
    ranks.insert(ranks.end(), count, facts);
    return *this;
  }

  /// Reserves and places, as a job does while others have `locked` some GPUs.
  Placement place(const std::vector<std::string>& wanted = {}, const std::set<std::string>& locked = {}) {
    for (const HostRanks& host : group_by_host(*this)) {
      ranks[host[0]].reserved =
          HostGpus(*this, host, wanted).reserve([&](const std::string& gpu) { return !locked.contains(gpu); });
    }
    return place_on_gpus(*this, wanted);
  }
};

inline bool is_refused(const Placement& placement) {
  return std::ranges::any_of(placement.diagnostics,
                             [](const cluster::Diagnostic& found) { return found.code != ExitCode::success; });
}

/// Each rank's card, by its index on the whole host; nothing if the job is refused.
inline std::vector<int> cards_of(const Placement& placement) {
  std::vector<int> cards;
  if (is_refused(placement)) return cards;
  for (const RankPlacement& rank_placement : placement.rank_placements)
    cards.push_back(std::stoi(rank_placement.gpu_uuid.substr(8, 4), nullptr, 16));
  return cards;
}

/// One line for each diagnostic.
inline std::vector<std::string> lines_of(const Placement& placement) {
  std::vector<std::string> lines;
  for (const cluster::Diagnostic& found : placement.diagnostics) {
    const char* const kind = found.code == ExitCode::success       ? "warning"
                             : found.code == ExitCode::unavailable ? "error"
                                                                   : "unexpected";
    lines.push_back(fmt::format("{}: {} | {}", kind, found.problem, found.advice));
  }
  return lines;
}

}  // namespace hpctrain::placement::test
