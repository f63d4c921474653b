#include "runtime/placement/cpu_sets.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>

namespace hpctrain::placement {
namespace {

// With fewer than this each, ranks gain more from distant CPUs than they lose by the distance.
constexpr int ample_cpus_per_gpu = 4;

void count_threads(std::vector<CpuShare>& shares) {
  std::vector<int> users;
  for (const CpuShare& share : shares) {
    if (!share.cpus.empty()) users.resize(std::max<size_t>(users.size(), share.cpus.back() + 1));
    for (const int cpu : share.cpus) ++users[cpu];
  }
  for (CpuShare& share : shares) {
    double parts = 0;
    for (const int cpu : share.cpus) parts += 1.0 / users[cpu];
    share.threads = std::max(1, static_cast<int>(parts + 1e-6));
  }
}

void move_near_gpus(std::vector<CpuShare>& shares, const std::vector<const Card*>& gpus) {
  const CpuSet allowed = shares[0].cpus;
  const int enough = std::min(ample_cpus_per_gpu, shares[0].threads);
  for (size_t local = 0; local < shares.size(); ++local) {
    CpuSet near = common_cpus(allowed, parse_cpu_list(gpus[local]->near_cpus));
    if (!near.empty()) shares[local].cpus = std::move(near);
  }
  count_threads(shares);
  for (CpuShare& share : shares) {
    if (share.threads < enough) share.cpus = allowed;
  }
}

// Only where every rank gets the same and no CPU is left out: a step is as slow as its slowest rank.
void deal_numa_nodes(std::vector<CpuShare>& shares, const Machine& machine) {
  std::vector<CpuSet> nodes;
  for (const std::string& list : machine.numa_nodes) {
    CpuSet node = common_cpus(shares[0].cpus, parse_cpu_list(list));
    if (!node.empty() && std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(std::move(node));
  }
  const auto is_equal_part = [&](const CpuSet& node) { return node.size() * nodes.size() == shares[0].cpus.size(); };
  if (nodes.empty() || !std::ranges::all_of(nodes, is_equal_part)) return;
  if (shares.size() % nodes.size() != 0 && nodes.size() % shares.size() != 0) return;
  const size_t nodes_each = std::max<size_t>(1, nodes.size() / shares.size());
  for (size_t local = 0; local < shares.size(); ++local) {
    CpuSet& cpus = shares[local].cpus;
    cpus.clear();
    const size_t first = local * nodes.size() / shares.size();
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

std::vector<CpuShare> share_cpus(const ClusterFacts& cluster, const HostRanks& ranks,
                                 const std::vector<const Card*>& gpus) {
  std::vector<CpuShare> shares;
  bool bound = false;
  for (const int rank : ranks) {
    const RankFacts& facts = cluster.ranks[rank];
    const bool alike = !shares.empty() && facts.cpus == cluster.ranks[ranks[0]].cpus;
    bound |= facts.openmp_binds || (!shares.empty() && !alike);
    shares.push_back({alike ? shares[0].cpus : parse_cpu_list(facts.cpus)});
  }
  count_threads(shares);
  if (!bound) {
    if (gpus.empty()) {
      deal_numa_nodes(shares, cluster.machine_of(ranks[0]));
    } else {
      move_near_gpus(shares, gpus);
    }
    count_threads(shares);
  }
  // Slurm does not always enforce what it grants.
  for (size_t local = 0; local < ranks.size(); ++local) {
    const int granted = cluster.ranks[ranks[local]].environment.cpus_per_task;
    if (granted > 0) shares[local].threads = std::min(shares[local].threads, granted);
  }
  return shares;
}

}  // namespace hpctrain::placement
