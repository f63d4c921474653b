#include "runtime/placement/placement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "runtime/placement/gpu_diagnostics.hpp"
#include "runtime/placement/gpu_lists.hpp"
#include "runtime/placement/host_checks.hpp"
#include "runtime/placement/matching.hpp"

namespace hpctrain::placement {
namespace {

bool expects_gpu(const Environment& environment, const Machine& machine) {
  if (environment.scheduler == Scheduler::slurm) return environment.job_has_gpus;
  if (environment.cuda_visible_devices && hides_all_gpus(*environment.cuda_visible_devices)) return false;
  if (environment.job_has_gpus || machine.nvml == NvmlState::broken) return true;
  if (environment.scheduler == Scheduler::grid_engine && environment.cuda_visible_devices) return true;
  // A cgroup that hides every GPU from NVML leaves the device files in place.
  return machine.nvml == NvmlState::working ? !machine.cards.empty() : machine.has_device_files;
}

void check_grouping(const ClusterFacts& cluster, const HostRanks& ranks, HostReport& report) {
  const RankFacts& first = cluster.ranks[ranks[0]];
  const auto apart =
      std::ranges::find_if(ranks, [&](int rank) { return cluster.ranks[rank].mpi_node != first.mpi_node; });
  if (apart == ranks.end()) return;
  report.warn(first.host,
              fmt::format("MPI takes ranks {} and {} to be on different hosts, but both are on {}", ranks[0], *apart,
                          first.host),
              "They are placed as neighbours, but MPI will not use shared memory between them. Check the list of "
              "hosts, and that MPI and its launcher use the same PMIx.");
}

void fill_rank_placements(const ClusterFacts& cluster, const HostRanks& ranks, const std::vector<const Card*>& gpus,
                          std::vector<CpuAssignment> shares, std::vector<RankPlacement>& rank_placements) {
  for (int local = 0; local < std::ssize(ranks); ++local) {
    RankPlacement& rank_placement = rank_placements[ranks[local]];
    rank_placement.rank = ranks[local];
    rank_placement.host = cluster.ranks[ranks[local]].host;
    rank_placement.local_rank = local;
    rank_placement.ranks_on_host = static_cast<int>(ranks.size());
    rank_placement.cpus = std::move(shares[local].cpus);
    rank_placement.threads = shares[local].threads;
    if (gpus.empty()) continue;
    rank_placement.gpu_uuid = gpus[local]->uuid;
    rank_placement.gpu_name = gpus[local]->name;
    if (gpus[local]->total_bytes > 0) rank_placement.gpu_free_bytes = gpus[local]->free_bytes;
  }
}

constexpr const char* advice_for_wanted =
    "List UUIDs or indices as nvidia-smi -L shows them inside the job, not CUDA's numbers; or leave runtime.gpus out.";

// An index applies to every host. A UUID belongs to one, so it is missed only once all have been seen.
bool check_wanted_indices(const HostGpus& host, const std::vector<std::string>& wanted, HostReport& report) {
  std::vector<std::string> missing;
  for (size_t item = 0; item < wanted.size(); ++item) {
    if (!host.wanted_found[item] && parse_integer(wanted[item])) missing.push_back(wanted[item]);
  }
  if (missing.empty() || host.facts(0).visible.empty()) return false;
  report.fail(
      host.name(),
      fmt::format("runtime.gpus names GPU {}, which this job may not use on {}", short_list(missing), host.name()),
      advice_for_wanted);
  return true;
}

void check_wanted_uuids(const std::vector<std::string>& wanted, const std::vector<bool>& found,
                        std::vector<cluster::Diagnostic>& diagnostics) {
  std::vector<std::string> missing;
  for (size_t item = 0; item < wanted.size(); ++item) {
    if (!found[item] && !parse_integer(wanted[item])) missing.push_back(wanted[item]);
  }
  if (missing.empty()) return;
  diagnostics.insert(diagnostics.begin(),
                     {ExitCode::unavailable,
                      fmt::format("runtime.gpus names {}, which is not exactly one of the GPUs that this job may use",
                                  short_list(missing)),
                      advice_for_wanted});
}

void check_gpu_models(const std::vector<RankPlacement>& rank_placements,
                      std::vector<cluster::Diagnostic>& diagnostics) {
  std::vector<std::string_view> models;
  std::vector<std::string> examples;
  for (size_t rank = 0; rank < rank_placements.size(); ++rank) {
    const RankPlacement& rank_placement = rank_placements[rank];
    if (rank_placement.gpu_name.empty() || std::ranges::count(models, rank_placement.gpu_name) > 0) continue;
    models.emplace_back(rank_placement.gpu_name);
    examples.push_back(fmt::format("{} (rank {} on {})", rank_placement.gpu_name, rank, rank_placement.host));
  }
  if (models.size() < 2) return;
  diagnostics.push_back({ExitCode::success, fmt::format("this job mixes GPU models: {}", short_list(examples)),
                         "Every step waits for the slowest, and the smallest memory limits all. Ask for one model."});
}

void place_host(const HostGpus& host, const std::vector<std::string>& wanted,
                std::vector<RankPlacement>& rank_placements, HostReport& report) {
  check_grouping(host.cluster, host.ranks, report);
  check_nvml(host, report);
  if (check_wanted_indices(host, wanted, report)) return;
  const std::vector<std::string>& reserved = host.facts(0).reserved;
  const std::vector<int> matched = match_gpus(host.choices(reserved), static_cast<int>(host.gpus.size()));
  if (std::ranges::count(matched, unmatched) > 0) {
    diagnose_gpu_shortage(host, wanted, reserved, report);
    return;
  }
  std::vector<const Card*> gpus(matched.size());
  std::ranges::transform(matched, gpus.begin(), [&](int gpu) { return host.gpus[gpu]; });
  std::vector<CpuAssignment> shares = assign_cpus(host.cluster, host.ranks, gpus);
  report_obstacles(host, false, report);
  check_gpus(host, matched, !wanted.empty(), report);
  check_cpus(host, matched, shares, report);
  fill_rank_placements(host.cluster, host.ranks, gpus, std::move(shares), rank_placements);
}

}  // namespace

config::DeviceKind choose_device(const ClusterFacts& cluster) {
  const bool any = std::ranges::any_of(cluster.ranks, [&](const RankFacts& facts) {
    return expects_gpu(facts.environment, cluster.machines[facts.machine]);
  });
  return any ? config::DeviceKind::cuda : config::DeviceKind::cpu;
}

Placement place_on_cpus(const ClusterFacts& cluster) {
  std::vector<RankPlacement> rank_placements(cluster.ranks.size());
  HostReport report;
  for (const HostRanks& ranks : group_by_host(cluster)) {
    check_grouping(cluster, ranks, report);
    fill_rank_placements(cluster, ranks, {}, assign_cpus(cluster, ranks, {}), rank_placements);
  }
  return {std::move(rank_placements), report.diagnostics()};
}

Placement place_on_gpus(const ClusterFacts& cluster, const std::vector<std::string>& wanted) {
  std::vector<RankPlacement> rank_placements(cluster.ranks.size());
  HostReport report;
  std::vector<bool> found(wanted.size());
  for (const HostRanks& ranks : group_by_host(cluster)) {
    const HostGpus host(cluster, ranks, wanted);
    place_host(host, wanted, rank_placements, report);
    for (size_t item = 0; item < wanted.size(); ++item) found[item] = found[item] || host.wanted_found[item];
  }
  std::vector<cluster::Diagnostic> diagnostics = report.diagnostics();
  check_wanted_uuids(wanted, found, diagnostics);
  check_gpu_models(rank_placements, diagnostics);
  return {std::move(rank_placements), std::move(diagnostics)};
}

}  // namespace hpctrain::placement
