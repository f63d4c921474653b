"""The five failures of other trainers that this project was founded on."""

import re

import numpy as np
import pytest

from harness.files import read_metrics, write_shards
from harness.site import ENDLESS, GRID_ENGINE, HOST, Rank, on_hosts, sees

# WarpDrive on two GPUs: a port clash, then running out of memory, then a crash in clean-up that buried the first.
# A fault at each stage of start-up is in test_start_up.py.

WIDE_MODEL = {"layers": {"fc": None, "wide": "conv 16 padding=64", "pool": "global_avgpool", "out": "linear 3"}}
SMALL_CARDS = "--memory 64M"


def test_two_jobs_that_start_together_both_run_on_gpus_of_their_own(site):
    runs = [site.start(2, "--gpus 4", *ENDLESS, output=name) for name in ("first", "second")]
    for run in runs:
        run.job.wait_until(lambda run=run: "step " in run.job.stdout)
    assert all(run.job.process.poll() is None for run in runs)
    assert sorted(gpus for run in runs for gpus in run.traced("contexts")) == [["0"], ["1"], ["2"], ["3"]]


def test_a_model_too_large_for_the_gpu_gets_a_smaller_micro_batch_or_is_refused_with_the_size_that_fits(site):
    site.configure(WIDE_MODEL, {"train": {"batch": 48, "precision": "fp32"}})
    error = site.start(2, SMALL_CARDS, "train.micro_batch=24").refused(69, "needs", "micro-batch of 24", "free")
    largest = int(re.search(r"largest that fits is train.micro_batch = (\d+)", error)[1])
    assert 0 < largest < 24
    assert f"micro-batches of {largest}," in site.check(2, SMALL_CARDS).ran_on(0, 1).stdout
    site.check(2, SMALL_CARDS, f"train.micro_batch={largest + 1}").refused(69, f"train.micro_batch = {largest}")


# Ray Tune under Grid Engine: the GPU was "not in list", then "busy or unavailable", and the user could not look.


@pytest.mark.parametrize("mode", ["", "--exclusive"])
@pytest.mark.parametrize("gpus", ["2", "3,1,0,2"])
def test_each_rank_takes_the_gpu_at_its_place_in_the_list(site, gpus, mode):
    wanted = gpus.split(",")
    run = site.start([sees(gpus)] * len(wanted), f"--gpus 4 {mode}", env=GRID_ENGINE)
    log = run.ran_on(*wanted).stdout
    assert [uuid[:12] for uuid in run.uuids()] == [f"GPU-0000000{gpu}" for gpu in wanted]

    records = {record["rank"]: record for record in read_metrics(run.output, "gpu")}
    assert [records[rank]["gpu_uuid"] for rank in range(len(wanted))] == run.uuids()
    for rank, record in records.items():
        held = {int(line.split()[1]) for line in run.traced("memory")[rank]}
        assert record["memory_used"] in held
        assert (record["host"], record["utilisation"], record["memory_total"]) == (HOST, 97, 80 << 30)
        assert re.search(rf"rank {rank} 97%, [\d.]+ MiB of 80(\.0)? GiB", log), log


def test_trials_side_by_side_and_then_one_after_another_never_find_an_exclusive_gpu_taken(site):
    exclusive = "--gpus 4 --exclusive"
    trials = [site.start(sees(str(gpu)), exclusive, env=GRID_ENGINE, output=f"lone-{gpu}") for gpu in range(4)]
    assert [trial.gpus() for trial in trials] == [["0"], ["1"], ["2"], ["3"]]
    for name in ("first", "second"):
        site.start(4, exclusive, env=GRID_ENGINE, output=name).ran_on(0, 1, 2, 3)


# PyTorch DDP on 4 of 8 GPUs: "unhandled cuda error" on one old model of card, and a silent hang in batch jobs.


def test_unassigned_ranks_take_idle_gpus(site):
    site.start(4, "--gpus 8 --busy 1,2").ran_on(0, 3, 4, 5)


def test_a_card_that_the_build_has_no_code_for_is_named_with_advice(site):
    run = site.start(2, "--model P100:1 --no-code 1")
    run.refused(69, HOST, "Tesla P100", "GPU-00000001", "compute capability 6.0", "-DCMAKE_CUDA_ARCHITECTURES=60")


def test_a_rank_that_never_reaches_nccl_is_named_with_its_host_at_the_deadline(site):
    ranks = [*on_hosts("node1", "node1"), Rank("--host node2 --fault ncclCommInitRankConfig:hang")]
    site.start(ranks, "", "runtime.timeout=5s").refused(70, "runtime.timeout", "no answer from rank 2 on node2", "NCCL")


def test_mixed_models_train_together_with_a_warning(site):
    run = site.start(2, "--model A100:0")
    run.ran_on(0, 1)
    run.warned("mixes GPU models", "A100-SXM4-40GB (rank 0", "H100 80GB HBM3 (rank 1")


def test_a_card_without_bf16_sets_the_precision_of_all_ranks(site):
    assert " in bf16" not in site.start(2, "--model P100:1").ran_on(0, 1).stdout
    site.start(2, "--model P100:1", "train.precision=bf16", output="bf16").refused(69, "P100", "bf16")


def test_an_nccl_error_carries_nccls_own_last_message(site):
    run = site.start([Rank(), Rank("--fault ncclCommInitRankConfig:fail")])
    run.refused(69, "rank 1", HOST, "unhandled cuda error", "Cuda failure 999")


# Lightning DDP: six ranks each appeared on all seven GPUs, another user's included.


def test_six_ranks_leave_the_busy_seventh_gpu_untouched(site):
    site.start(6, "--gpus 7 --busy 6").ran_on(0, 1, 2, 3, 4, 5)


def test_ranks_touch_only_the_gpus_that_the_configuration_lists(site):
    site.start(2, "--gpus 7 --busy 6", "runtime.gpus=3,4").ran_on(3, 4)


# Ray Train on four hosts: every worker held 1.3 GB on GPU 0.


def test_on_several_hosts_all_gpus_hold_the_same_memory(site):
    """The simulator also ends a process that uses a stream, a copy or a thread on another GPU."""
    random = np.random.default_rng(0)
    write_shards(
        site.folder / "digits", random.integers(0, 256, (128, 28, 28), np.uint8), np.arange(128) % 10, (64, 64)
    )
    site.configure(
        {"data": {"train": "digits-0.h5", "validation": "digits-1.h5"}, "train": {"batch": 32, "max_steps": None}},
        {"layers": {"fc": "linear 32", "act": "relu", "out": "linear 10"}, "output": {"checkpoint_every": 1}},
    )
    run = site.start(on_hosts(*["node1"] * 4, *["node2"] * 4), "--gpus 4")
    run.ran_on(0, 1, 2, 3, 0, 1, 2, 3)
    assert len(set(run.uuids())) == 8
    assert len({max(int(line.split()[1]) for line in of_rank) for of_rank in run.traced("memory")}) == 1
