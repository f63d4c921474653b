#include <gmock/gmock.h>

#include "tests/runtime/placement/clusters.hpp"

namespace hpctrain::placement::test {
namespace {

using Cards = std::vector<int>;

// The ranks get `cards`, and there is one diagnostic for each of `patterns`, in order.
void expect_outcome(const Placement& placement, const Cards& cards, const std::vector<std::string>& patterns = {}) {
  const std::vector<std::string> lines = lines_of(placement);
  EXPECT_EQ(cards_of(placement), cards) << testing::PrintToString(lines);
  ASSERT_EQ(lines.size(), patterns.size()) << testing::PrintToString(lines);
  for (size_t i = 0; i < lines.size(); ++i) EXPECT_THAT(lines[i], testing::ContainsRegex(patterns[i]));
}

Machine with_busy(Machine host, const Cards& busy, ComputeMode mode = ComputeMode::shared) {
  for (Card& card : host.cards) card.mode = mode;
  for (const int index : busy) host.cards[index].occupied = true;
  return host;
}

TEST(AssignedGpus, EachRankTakesItsPlaceInTheList) {
  const Machine host = with_busy(machine(1, 4), {}, ComputeMode::exclusive);
  expect_outcome(Cluster().add(1, host, 1, visible("2")).place(), {2});
  expect_outcome(Cluster().add(1, host, 4, visible("3,1,0,2")).place(), {3, 1, 0, 2});
  expect_outcome(Cluster().add(1, host, 2, visible("GPU-00010003," + uuid(1, 0))).place(), {3, 0});
}

TEST(AssignedGpus, OverlappingListsAreMatched) {
  const Machine host = machine(1, 4);
  Cluster cluster;
  cluster.add(1, host, 1, visible("0,1")).add(1, host, 1, visible("1,2")).add(1, host, 1, visible("0"));
  expect_outcome(cluster.place(), {1, 2, 0});
}

TEST(AssignedGpus, CyclicAndUnevenLayoutsUseTheLocalRank) {
  Cluster cluster;
  for (const int host : {1, 2, 1, 2, 1})
    cluster.add(host, machine(host, 4), 1, srun + visible(host == 1 ? "0,1,2" : "2,3"));
  const Placement placement = cluster.place();
  expect_outcome(placement, {0, 2, 1, 3, 2});
  EXPECT_EQ(placement.rank_placements[3].gpu_uuid, uuid(2, 3));
  EXPECT_EQ(placement.rank_placements[3].local_rank, 1);
  EXPECT_EQ(placement.rank_placements[3].ranks_on_host, 2);
  EXPECT_EQ(placement.rank_placements[3].gpu_free_bytes, 79 * gibibyte);
}

TEST(AssignedGpus, ABusyOneIsKeptWithAWarning) {
  expect_outcome(Cluster().add(1, with_busy(machine(1, 4), {0}), 1, qsub + visible("0")).place(), {0},
                 {"^warning: .*busy GPU on node1: GPU 0 .GPU-00010000. with 79"});
}

TEST(AssignedGpus, ThoseLeftIdleAreNamed) {
  expect_outcome(Cluster().add(1, machine(1, 4), 1, sbatch + visible("0,1")).place(), {0},
                 {"^warning: node1 runs 1 rank, .* GPU 1 .* idle .*--ntasks-per-node"});
}

TEST(AssignedGpus, HeldAndProhibitedOnesAreFatalUnlessThereAreSpares) {
  Machine host = with_busy(machine(1, 4), {1}, ComputeMode::exclusive);
  host.cards[2].mode = ComputeMode::prohibited;
  expect_outcome(Cluster().add(1, host, 2, visible("0,1")).place(), {}, {"^error: on node1, GPU 1 .* exclusive mode"});
  expect_outcome(Cluster().add(1, host, 1, visible("2")).place(), {}, {"^error: on node1, GPU 2 .* prohibited"});
  expect_outcome(Cluster().add(1, host, 1, visible("2,3")).place(), {3}, {"^warning: on node1, GPU 2 .* prohibited"});
}

TEST(IdleGpus, BusyAndLockedOnesAreSkipped) {
  expect_outcome(Cluster().add(1, with_busy(machine(1, 8), {1, 2}), 4, mpirun).place(), {0, 3, 4, 5});
  expect_outcome(Cluster().add(1, with_busy(machine(1, 7), {6}), 6, mpirun).place(), {0, 1, 2, 3, 4, 5});
  expect_outcome(Cluster().add(1, machine(1, 4), 2).place({}, {uuid(1, 0), uuid(1, 2)}), {1, 3});
}

TEST(IdleGpus, MemoryInUseShowsAHiddenProcess) {
  Machine host = machine(1, 2);
  host.cards[0].free_bytes = 40 * gibibyte;
  expect_outcome(Cluster().add(1, host, 1).place(), {1});
}

TEST(IdleGpus, TooFewAreExplainedOneByOne) {
  expect_outcome(Cluster().add(1, with_busy(machine(1, 4), {1}), 3).place({}, {uuid(1, 3)}), {},
                 {"^error: node1 runs 3 ranks but has 2 idle GPUs: GPU 1 .* is busy and GPU 3 .* is reserved"});
}

TEST(IdleGpus, ASchedulerThatAssignedNoneIsWarnedOf) {
  expect_outcome(Cluster().add(1, with_busy(machine(1, 4), {0}), 2, qsub).place(), {1, 2},
                 {"^warning: Grid Engine assigned no GPUs on node1.*runtime.gpus"});
}

TEST(IdleGpus, LocalityOrdersOnlyUnassignedGpus) {
  const auto bound = [](const Variables& variables) {
    return Cluster().add(1, machine(1, 2), 1, variables, "16-31").add(1, machine(1, 2), 1, variables, "0-15").place();
  };
  expect_outcome(bound(mpirun), {1, 0});
  expect_outcome(bound(mpirun + visible("0,1")), {0, 1},
                 {"^warning: rank 0 on node1 is bound to CPUs 16-31, but GPU 0"});
}

TEST(RuntimeGpus, IndicesAreNvidiaSmisAndNotCudas) {
  expect_outcome(Cluster().add(1, with_busy(machine(1, 7), {6}), 2).place({"3", "4"}), {3, 4});
  expect_outcome(Cluster().add(1, machine(1, 4), 2, visible("3,2,1")).place({"1", "3"}), {1, 3});
  expect_outcome(Cluster().add(1, machine(1, 4), 1, visible("2,3")).place({"0"}), {},
                 {"^error: runtime.gpus names GPU 0, which this job may not use on node1"});
  expect_outcome(Cluster().add(1, machine(1, 4), 2).place({"1", "1"}), {}, {"has 1 GPU there .runtime.gpus = "});
}

TEST(RuntimeGpus, UuidsMayBelongToAnyHostButMustBelongToOne) {
  Cluster cluster;
  cluster.add(1, machine(1, 4), 1, qsub).add(2, machine(2, 4), 1, qsub);
  expect_outcome(cluster.place({"GPU-00020001", uuid(1, 3)}), {3, 1});
  expect_outcome(cluster.place({"GPU-00020001", uuid(1, 3), "GPU-0003"}), {}, {"^error: runtime.gpus names GPU-0003,"});
  expect_outcome(cluster.place({"GPU-00020001", uuid(1, 3), "GPU-0001"}), {}, {"^error: runtime.gpus names GPU-0001,"});
}

TEST(Slurm, GpusPerTaskUnderMpirunGetsItsOwnAdvice) {
  const Variables job = mpirun + Variables{{"SLURM_GPUS_PER_TASK", "1"}, {"SLURM_JOB_GPUS", "0,1,2,3"}};
  Cluster cluster;
  cluster.add(1, machine(1, 4), 4, job + sbatch + visible("0,1,2,3"))
      .add(2, machine(2, 4), 4, job + srun + visible("0"));
  EXPECT_THAT(lines_of(cluster.place()),
              testing::ElementsAre("error: node2 runs 4 ranks but this job has 1 GPU there (CUDA_VISIBLE_DEVICES=0) | "
                                   "Slurm gives mpirun's helper one GPU under --gpus-per-task=1. Ask for "
                                   "--gpus-per-node=4 instead."));
}

TEST(Slurm, OneGpuOnEveryNodeIsNotBlamedOnMpirun) {
  Cluster cluster;
  cluster.add(1, machine(1, 4), 4, mpirun + sbatch + visible("0"))
      .add(2, machine(2, 4), 4, mpirun + srun + visible("0"));
  expect_outcome(cluster.place(), {},
                 {"^error: node1 runs 4 ranks .*; likewise on node2 . Ask for a GPU for each rank"});
}

TEST(Slurm, RanksBoundToOneGpuAreNamed) {
  const Machine host = machine(1, 4);
  expect_outcome(Cluster().add(1, host, 1, srun + visible("0,1")).add(1, host, 2, srun + visible("2")).place(), {},
                 {"^error: ranks 1 and 2 on node1 may use only GPU 2 .*--gpu-bind"});
}

TEST(Slurm, TheJobsGpusDescribeTheBatchHostOnly) {
  const Variables unbound = srun + Variables{{"SLURM_JOB_GPUS", "2,3"}};
  Cluster cluster;
  cluster.add(1, machine(1, 4), 2, unbound).add(2, with_busy(machine(2, 4), {3}), 2, unbound);
  expect_outcome(cluster.place(), {2, 3, 0, 1}, {"^warning: Slurm assigned no GPUs on node2.*--gpu-bind=none"});
}

TEST(Slurm, ACgroupsNumbersAreNotTheGrants) {
  const Machine seen = confined(machine(1, 4), {1, 3});
  const Variables step = srun + Variables{{"SLURM_STEP_GPUS", "1,3"}};
  expect_outcome(Cluster().add(1, seen, 2, step + visible("0,1")).place(), {1, 3});
  expect_outcome(Cluster().add(1, seen, 2, step).place(), {1, 3});
}

TEST(Slurm, AListThatMpirunCopiedIsRefusedOnlyIfItIsWrong) {
  const auto forwarded = [](const char* second_grant) {
    Cluster cluster;
    cluster.add(1, machine(1, 4), 2, mpirun + sbatch + visible("2,3"));
    cluster.add(2, machine(2, 4), 2, mpirun + srun + visible("2,3") + Variables{{"SLURM_STEP_GPUS", second_grant}});
    return cluster.place();
  };
  expect_outcome(forwarded("0,1"), {},
                 {"^error: CUDA_VISIBLE_DEVICES=2,3 on node2 seems copied from node1.*mpirun -x"});
  expect_outcome(forwarded("2,3"), {2, 3, 2, 3});
}

TEST(Isolation, IsFatalUnderSlurmUnlessPeerAccessIsOff) {
  const auto isolated = [](const Variables& variables) {
    Cluster cluster;
    for (const int card : {0, 1}) cluster.add(1, confined(machine(1, 4), {card}), 1, variables + visible("0"));
    return cluster.place();
  };
  expect_outcome(isolated(srun), {}, {"^error: the ranks on node1 are isolated.*--gres-flags=allow-task-sharing"});
  expect_outcome(isolated(srun + Variables{{"NCCL_P2P_DISABLE", "1"}}), {0, 1}, {"^warning: .* isolated"});
  expect_outcome(isolated(mpirun), {0, 1}, {"^warning: .* isolated.*container"});
}

TEST(Isolation, IsNotInferredFromANarrowedList) {
  const Machine host = machine(1, 4);
  expect_outcome(Cluster().add(1, host, 1, srun + visible("3")).add(1, host, 1, srun + visible("2")).place(), {3, 2});
}

TEST(GridEngine, EachHostUsesItsOwnGrant) {
  Cluster cluster;
  cluster.add(1, machine(1, 4), 3, qsub + Variables{{"SGE_HGR_gpu", "gpu3 gpu0 gpu1"}});
  cluster.add(2, machine(2, 4), 1, qsub + Variables{{"SGE_HGR_NVIDIA_GPUS", "2"}});
  cluster.add(3, machine(3, 4), 1, qsub + Variables{{"SGE_GPU", "1"}});
  cluster.add(4, confined(machine(4, 4), {3}), 1, qsub + visible("0") + Variables{{"SGE_HGR_gpu", "3"}});
  expect_outcome(cluster.place(), {3, 0, 1, 2, 1, 3});
}

TEST(GridEngine, TheMastersGrantIsRefusedWhereAnotherJobHasThatGpu) {
  const auto copied = [](const Cards& busy) {
    const Variables variables = qsub + Variables{{"SGE_GPU", "2"}};
    return Cluster().add(1, machine(1, 4), 1, variables).add(2, with_busy(machine(2, 4), busy), 1, variables).place();
  };
  expect_outcome(copied({}), {2, 2});
  expect_outcome(copied({2}), {}, {"^error: SGE_GPU=2 on node2 seems copied from node1"});
}

TEST(GridEngine, AShortOrUnknownGrantIsRefused) {
  expect_outcome(Cluster().add(1, machine(1, 4), 2, qsub + Variables{{"SGE_HGR_gpu", "1 1"}}).place(), {},
                 {"^error: node1 runs 2 ranks but this job has 1 GPU there .SGE_HGR_gpu=1 1.*-l gpu=1"});
  expect_outcome(Cluster().add(1, machine(1, 4), 1, qsub + Variables{{"SGE_HGR_gpu", "gpu9"}}).place(), {},
                 {"^error: SGE_HGR_gpu=gpu9 names a GPU that is not among the 4 on node1"});
}

TEST(Hosts, OneThatMpiSplitIsJoined) {
  Cluster cluster;
  cluster.add(1, machine(1, 2), 2, visible("0,1")).ranks[1].mpi_node = 1;
  expect_outcome(cluster.place(), {0, 1}, {"^warning: MPI takes ranks 0 and 1 to be on different hosts"});
}

TEST(Hosts, ContainersWithTheirOwnNamesStillShareTheirGpus) {
  expect_outcome(Cluster().add(1, machine(1, 2), 1).add(2, machine(1, 2), 1).place(), {0, 1}, {"^warning: MPI takes"});
}

TEST(Hosts, NeitherMpiNorANameNorABootIdAloneJoinsTwo) {
  for (const auto shared : {&RankFacts::host, &RankFacts::boot_id}) {
    Cluster cluster;
    cluster.add(1, machine(1, 2), 1).add(2, machine(2, 2), 1);
    cluster.ranks[1].*shared = cluster.ranks[0].*shared;
    cluster.ranks[1].mpi_node = 0;
    EXPECT_THAT(group_by_host(cluster), testing::ElementsAre(HostRanks{0}, HostRanks{1}));
  }
}

TEST(Cards, MigServesOneRankOnly) {
  Machine host = machine(1, 2);
  host.cards[0].mig = host.cards[1].mig = true;
  expect_outcome(Cluster().add(1, host, 1, visible("1")).place(), {1});
  expect_outcome(Cluster().add(1, host, 2, visible("1")).place(), {}, {"^error: on node1, GPU 1 .* MIG.*NCCL"});
  expect_outcome(Cluster().add(1, host, 2).place(), {}, {"^error: on node1, GPU 0 .* MIG"});
}

TEST(Cards, OneThatNvmlCannotReadIsNamedAndAvoided) {
  Machine host = machine(1, 8);
  host.cards[0] = {.index = 0, .fault = "GPU is lost"};
  const std::string warning = "^warning: on node1, NVML fails on GPU 0.*: GPU is lost.*NCCL";
  expect_outcome(Cluster().add(1, host, 2, visible("4,5")).place(), {4, 5}, {warning});
  EXPECT_EQ(adopt_card(host, {}, 0, uuid(1, 0), "H100"), 0);
  expect_outcome(Cluster().add(1, host, 2).place(), {1, 2}, {warning});
  expect_outcome(Cluster().add(1, host, 1, visible("0")).place(), {0}, {warning});
}

TEST(Cards, WithoutNvmlCudasListIsEnoughAndShowsNoIsolation) {
  Cluster cluster;
  for (const int card : {3, 1}) {
    Machine host = machine(1, 0);
    host.nvml = NvmlState::missing;
    const int place = adopt_card(host, std::to_string(card), 0, uuid(1, card), "H100");
    cluster.add(1, host, 1, srun + visible(std::to_string(card))).ranks.back().visible = {place};
  }
  expect_outcome(cluster.place(), {3, 1}, {"^warning: NVML is not available on node1"});
  expect_outcome(cluster.place({"1", "3"}), {3, 1}, {"^warning: NVML is not available on node1"});
  EXPECT_FALSE(cluster.place().rank_placements[0].gpu_free_bytes);
}

TEST(Cards, MixedModelsAreNamed) {
  Machine old = machine(2, 1);
  old.cards[0].name = "V100";
  expect_outcome(Cluster().add(1, machine(1, 1), 1).add(2, old, 1).place(), {0, 0},
                 {"^warning: this job mixes GPU models: H100 .rank 0 on node1. and V100 .rank 1 on node2."});
}

TEST(NoGpu, TheAdviceFitsTheCause) {
  for (const char* list : {"", "-1", "7", "0,0", "GPU-ffff"}) {
    expect_outcome(Cluster().add(1, machine(1, 2), 1, visible(list)).place(), {},
                   {"^error: CUDA finds no GPU on node1 .CUDA_VISIBLE_DEVICES=.*Correct it"});
  }
  Cluster broken;
  broken.add(1, {.nvml = NvmlState::broken, .nvml_fault = "mismatch"}, 2).ranks[0].cuda_fault = "driver too old";
  expect_outcome(broken.place(), {}, {"^error: CUDA finds no GPU on node1: driver too old.*mismatch.*NVIDIA driver"});
  expect_outcome(Cluster().add(1, {}, 1, srun).place(), {}, {"^error: CUDA finds no GPU.*Ask Slurm"});
  expect_outcome(Cluster().add(1, {}, 1).place(), {}, {"^error: CUDA finds no GPU.*Run on a host"});
}

TEST(Diagnostics, StayShortWithHundredsOfHosts) {
  Cluster cluster;
  for (int host = 1; host <= 300; ++host) cluster.add(host, machine(host, 2), 4, mpirun);
  expect_outcome(cluster.place(), {},
                 {"^error: node1 runs 4 ranks but this job has 2 GPUs there; likewise on node2, node3, node4, node5 "
                  "and 295 more . Run one rank for each GPU, as with mpirun --map-by ppr:2:node.$"});
}

TEST(Diagnostics, TooFewCpusNameTheLaunchersFlag) {
  const auto pinned = [](const Variables& variables) {
    return Cluster().add(1, machine(1, 1), 1, variables + visible("0"), "0").place();
  };
  expect_outcome(pinned(mpirun), {0}, {"^warning: rank 0 on node1 has too few CPUs to feed GPU 0.*--bind-to none"});
  expect_outcome(pinned(srun), {0}, {"^warning: .*too few CPUs.*--cpus-per-task"});
}

TEST(AutoDevice, FollowsSlurmsGrantAndElsewhereTheHost) {
  const auto on_gpus = [](const Machine& host, const Variables& variables) {
    return choose_device(Cluster().add(1, host, 1, variables)) == config::DeviceKind::cuda;
  };
  EXPECT_TRUE(on_gpus(machine(1, 1), {}));
  EXPECT_TRUE(on_gpus(machine(1, 1), visible("5")));
  EXPECT_TRUE(on_gpus({.nvml = NvmlState::broken}, {}));
  EXPECT_TRUE(on_gpus({.has_device_files = true}, {}));
  EXPECT_TRUE(on_gpus({}, srun + visible("0")));
  EXPECT_TRUE(on_gpus({}, srun + Variables{{"SLURM_JOB_GPUS", "0"}}));
  EXPECT_TRUE(on_gpus({}, qsub + Variables{{"SGE_HGR_gpu", "1.000000"}}));
  EXPECT_TRUE(on_gpus({}, qsub + visible("0")));
  EXPECT_FALSE(on_gpus({}, {}));
  EXPECT_FALSE(on_gpus({}, visible("0")));
  EXPECT_FALSE(on_gpus(machine(1, 1), visible("")));
  EXPECT_FALSE(on_gpus(machine(1, 1), visible("-1")));
  EXPECT_FALSE(on_gpus(confined(machine(1, 1), {}), {}));
  EXPECT_FALSE(on_gpus(machine(1, 4), srun));
  EXPECT_FALSE(on_gpus(machine(1, 4), srun + visible("NoDevFiles")));
  EXPECT_EQ(choose_device(Cluster().add(1, {}, 1).add(2, machine(2, 1), 1)), config::DeviceKind::cuda);
}

}  // namespace
}  // namespace hpctrain::placement::test
