// What each rank of a large job computes at start-up, once the facts have arrived.
#include <benchmark/benchmark.h>

#include "tests/runtime/placement/clusters.hpp"

namespace hpctrain::placement::test {
namespace {

constexpr int gpus_per_host = 8;
constexpr int hosts = 4096 / gpus_per_host;

enum class Lists { common, overlapping, none, too_short };

Machine large_machine(int host) {
  Machine made = machine(host, gpus_per_host);
  made.numa_nodes = {"0-55,112-167", "56-111,168-223"};
  made.cpu_count = 224;
  made.cpus_per_core = 2;
  for (Card& card : made.cards) card.near_cpus = made.numa_nodes[2 * card.index / gpus_per_host];
  return made;
}

Cluster large_cluster(Lists lists) {
  Cluster cluster;
  const Variables variables = lists == Lists::none ? mpirun : srun + visible("0,1,2,3,4,5,6,7");
  for (int host = 1; host <= hosts; ++host) cluster.add(host, large_machine(host), gpus_per_host, variables, "0-223");
  for (int rank = 0; RankFacts & facts : cluster.ranks) {
    const int local = rank++ % gpus_per_host;
    // The last rank's only choice moves all the others along.
    if (lists == Lists::overlapping)
      facts.visible = local + 1 < gpus_per_host ? std::vector{local, local + 1} : std::vector{0};
    if (lists == Lists::too_short) facts.visible = {0};
  }
  return cluster;
}

void place_4096_ranks(benchmark::State& state, Lists lists) {
  Cluster cluster = large_cluster(lists);
  if (is_refused(cluster.place()) != (lists == Lists::too_short)) state.SkipWithError("the placement is wrong");
  while (state.KeepRunning()) benchmark::DoNotOptimize(place_on_gpus(cluster, {}));
}

BENCHMARK_CAPTURE(place_4096_ranks, common_list, Lists::common)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(place_4096_ranks, overlapping_lists, Lists::overlapping)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(place_4096_ranks, no_assignment, Lists::none)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(place_4096_ranks, too_few_gpus, Lists::too_short)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace hpctrain::placement::test
