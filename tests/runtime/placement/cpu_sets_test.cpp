#include "runtime/placement/cpu_sets.hpp"

#include <gmock/gmock.h>
#include <sched.h>

#include <future>
#include <thread>

#include "core/text.hpp"
#include "runtime/placement/host/topology.hpp"
#include "tests/runtime/placement/clusters.hpp"

namespace hpctrain::placement::test {
namespace {

// Each rank's CPUs and threads, as in "0-15/8 16-31/8".
std::string shares_of(const Placement& placement) {
  std::vector<std::string> assignments;
  for (const RankPlacement& rank_placement : placement.rank_placements)
    assignments.push_back(fmt::format("{}/{}", format_ranges(rank_placement.cpus), rank_placement.threads));
  return join(assignments, " ");
}

TEST(CpuLists, RoundTrip) {
  EXPECT_EQ(parse_cpu_list("0-2,5,7-8"), (CpuSet{0, 1, 2, 5, 7, 8}));
  EXPECT_EQ(format_ranges({0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
  EXPECT_EQ(parse_cpu_list(""), CpuSet{});
  EXPECT_EQ(format_ranges({}), "");
}

TEST(CpusForGpus, AreTheNearOnesWithinThoseAllowed) {
  EXPECT_EQ(shares_of(Cluster().add(1, machine(1, 4), 4, visible("3,1,0,2")).place()), "16-31/8 0-15/8 0-15/8 16-31/8");
  EXPECT_EQ(shares_of(Cluster().add(1, machine(1, 2), 2, {}, "10-21").place()), "10-15/6 16-21/6");
}

TEST(CpusForGpus, DistantOnesAreBetterThanTooFew) {
  EXPECT_EQ(shares_of(Cluster().add(1, machine(1, 2), 1, visible("0"), "15-23").place()), "15-23/9");
  EXPECT_EQ(shares_of(Cluster().add(1, machine(1, 2), 1, visible("0"), "16-23").place()), "16-23/8");
}

TEST(CpusForGpus, ExplicitBindingIsKept) {
  const Machine host = machine(1, 2);
  EXPECT_EQ(shares_of(Cluster().add(1, host, 1, {}, "0-7,16-23").add(1, host, 1, {}, "8-15,24-31").place()),
            "0-7,16-23/16 8-15,24-31/16");
  Cluster with_places;
  with_places.add(1, host, 1).ranks[0].openmp_binds = true;
  EXPECT_EQ(shares_of(with_places.place()), "0-31/32");
}

TEST(CpusWithoutGpus, AreWholeNumaNodesOrLeftAlone) {
  const auto assignments = [](int ranks, const std::string& cpus, const Variables& variables = {}) {
    return shares_of(place_on_cpus(Cluster().add(1, machine(1, 0), ranks, variables, cpus)));
  };
  EXPECT_EQ(assignments(1, "0-31"), "0-31/32");
  EXPECT_EQ(assignments(4, "0-31"), "0-15/8 0-15/8 16-31/8 16-31/8");
  EXPECT_EQ(assignments(3, "0-31"), "0-31/10 0-31/10 0-31/10");
  EXPECT_EQ(assignments(2, "12-27"), "12-27/8 12-27/8");
  EXPECT_EQ(assignments(3, "0-1"), "0-1/1 0-1/1 0-1/1");
  EXPECT_EQ(assignments(1, "0-31", srun + Variables{{"SLURM_CPUS_PER_TASK", "4"}}), "0-31/4");
}

CpuSet own_affinity() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof(mask), &mask);
  CpuSet cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

TEST(Topology, DescribesThisHost) {
  const Topology topology;
  RankFacts facts;
  Machine host;
  topology.describe(facts);
  topology.describe(host);
  EXPECT_EQ(parse_cpu_list(facts.cpus), own_affinity());
  EXPECT_GE(host.cpu_count, std::ssize(own_affinity()));
  EXPECT_THAT(host.numa_nodes,
              testing::Contains(testing::ResultOf(parse_cpu_list, testing::Contains(own_affinity()[0]))));
}

TEST(Topology, BindsThreadsThatAlreadyRun) {
  const CpuSet before = own_affinity();
  if (before.size() < 2) GTEST_SKIP() << "this process has only one CPU";
  std::promise<void> bound;
  std::future<CpuSet> of_thread = std::async(std::launch::async, [ready = bound.get_future()] {
    ready.wait();
    return own_affinity();
  });
  const Topology topology;
  topology.bind_threads({before.back()});
  bound.set_value();
  EXPECT_EQ(of_thread.get(), CpuSet{before.back()});
  EXPECT_EQ(own_affinity(), CpuSet{before.back()});
  topology.bind_threads(before);
}

}  // namespace
}  // namespace hpctrain::placement::test
