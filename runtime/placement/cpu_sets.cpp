#include "runtime/placement/cpu_sets.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>

namespace hpctrain::placement {
namespace {

// With fewer CPUs than this each, ranks gain more from remote CPUs than they lose by the NUMA distance.
constexpr int ample_cpus_per_gpu = 4;

void count_threads(std::vector<CpuAssignment>& assignments) {
  std::vector<int> users;
  for (const CpuAssignment& assignment : assignments) {
    if (!assignment.cpus.empty()) users.resize(std::max<size_t>(users.size(), assignment.cpus.back() + 1));
    for (const int cpu : assignment.cpus) ++users[cpu];
  }
  for (CpuAssignment& assignment : assignments) {
    double parts = 0;
    for (const int cpu : assignment.cpus) parts += 1.0 / users[cpu];
    assignment.threads = std::max(1, static_cast<int>(parts + 1e-6));
  }
}

void move_near_gpus(std::vector<CpuAssignment>& assignments, const std::vector<const Card*>& gpus) {
  const CpuSet allowed = assignments[0].cpus;
  const int enough = std::min(ample_cpus_per_gpu, assignments[0].threads);
  for (size_t local = 0; local < assignments.size(); ++local) {
    CpuSet near = common_cpus(allowed, parse_cpu_list(gpus[local]->near_cpus));
    if (!near.empty()) assignments[local].cpus = std::move(near);
  }
  count_threads(assignments);
  for (CpuAssignment& assignment : assignments) {
    if (assignment.threads < enough) assignment.cpus = allowed;
  }
}

// NUMA nodes are assigned only if every rank gets as many and no CPU is left out, as the slowest rank sets the pace.
void assign_numa_nodes(std::vector<CpuAssignment>& assignments, const Machine& machine) {
  std::vector<CpuSet> nodes;
  for (const std::string& list : machine.numa_nodes) {
    CpuSet node = common_cpus(assignments[0].cpus, parse_cpu_list(list));
    if (!node.empty() && std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(std::move(node));
  }
  const auto is_equal_part = [&](const CpuSet& node) {
    return node.size() * nodes.size() == assignments[0].cpus.size();
  };
  if (nodes.empty() || !std::ranges::all_of(nodes, is_equal_part)) return;
  if (assignments.size() % nodes.size() != 0 && nodes.size() % assignments.size() != 0) return;
  const size_t nodes_each = std::max<size_t>(1, nodes.size() / assignments.size());
  for (size_t local = 0; local < assignments.size(); ++local) {
    CpuSet& cpus = assignments[local].cpus;
    cpus.clear();
    const size_t first = local * nodes.size() / assignments.size();
    for (size_t node = first; node < first + nodes_each; ++node) {
      cpus.insert(cpus.end(), nodes[node].begin(), nodes[node].end());
    }
    std::ranges::sort(cpus);
  }
}

}  // namespace

CpuSet parse_cpu_list(std::string_view list) {
  CpuSet cpus;
  const char* const end = list.data() + list.size();
  for (const char* next = list.data(); next != end; ++next) {
    int first = 0;
    auto read = std::from_chars(next, end, first);
    int last = first;
    if (read.ec == std::errc() && read.ptr != end && *read.ptr == '-') read = std::from_chars(read.ptr + 1, end, last);
    if (read.ec != std::errc() || first < 0) break;
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
    next = read.ptr;
    if (next == end) break;
  }
  return cpus;
}

CpuSet common_cpus(const CpuSet& one, const CpuSet& other) {
  CpuSet common;
  std::ranges::set_intersection(one, other, std::back_inserter(common));
  return common;
}

std::vector<CpuAssignment> assign_cpus(const ClusterFacts& cluster, const HostRanks& ranks,
                                       const std::vector<const Card*>& gpus) {
  std::vector<CpuAssignment> assignments;
  bool bound = false;
  for (const int rank : ranks) {
    const RankFacts& facts = cluster.ranks[rank];
    const bool alike = !assignments.empty() && facts.cpus == cluster.ranks[ranks[0]].cpus;
    bound |= facts.openmp_binds || (!assignments.empty() && !alike);
    assignments.push_back({alike ? assignments[0].cpus : parse_cpu_list(facts.cpus)});
  }
  count_threads(assignments);
  if (!bound) {
    if (gpus.empty()) {
      assign_numa_nodes(assignments, cluster.machine_of(ranks[0]));
    } else {
      move_near_gpus(assignments, gpus);
    }
    count_threads(assignments);
  }
  // Slurm does not always enforce what it grants.
  for (size_t local = 0; local < ranks.size(); ++local) {
    const int granted = cluster.ranks[ranks[local]].environment.cpus_per_task;
    if (granted > 0) assignments[local].threads = std::min(assignments[local].threads, granted);
  }
  return assignments;
}

}  // namespace hpctrain::placement
