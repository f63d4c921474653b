"""Sweeps in which a trial, a rank or the folder fails."""

import os
import signal
import time

import pytest

from harness.runs import snapshot
from harness.site import SLURM, Rank, sees
from harness.sweeps import statuses
from harness.toy import write_toy

TWO_RATES = {"sweep": {"optimizer.lr": "0.001 | 0.05"}}
TWO_SEEDS = {"data": {"validation_fraction": 0.25}, "sweep": {"train.seed": "0|1"}}


@pytest.mark.parametrize("call", ["cudaMalloc", "cudaHostAlloc"])
def test_no_room_for_the_batches_costs_one_trial_until_the_sweep_resumes(site, call):
    site.configure(TWO_SEEDS, {"sweep": {"ranks_per_trial": 2}})
    probe = site.check(2, "--trace-calls", "sweep.train.seed=0")
    probe.gpus()
    first_for_batches = probe.calls_of_start_up(1).count(call) + 1
    run = site.start([Rank(), Rank(f"--fault {call}@{first_for_batches}:full")])
    run.ran_on(0, 1)
    assert statuses(run.output) == ["unfit", "finished"]
    site.start(2, "", "sweep.train.seed=0|1|2").ran_on(0, 1)
    assert statuses(run.output) == ["finished"] * 3


def test_a_trial_that_does_not_fit_names_its_rank_as_the_placement_table_does(site):
    layers = {"fc": None, "first": "conv 2", "pool": "global_avgpool", "out": "linear 3"}
    site.configure(
        {"layers": layers, "data": {"validation_fraction": 0.25}},
        {"sweep": {"layers.first": "conv 2 | conv 64 padding=2048"}},
    )
    assert ", but rank 1's " in site.start(2, "--memory 64M").ran_on(0, 1).stdout


def test_starting_weights_cost_only_the_trials_that_they_do_not_fit_and_are_never_moved_aside(hpctrain, tmp_path):
    hpctrain.train(write_toy(tmp_path), "output.dir=first")
    sweep = {"layers.conv": "conv 2 bias=false | conv 4 bias=false"}
    config = write_toy(tmp_path, {"model": {"init": "first/model.safetensors"}, "sweep": sweep})
    hpctrain.train(config, "sweep.ranks_per_trial=2", ranks=2)
    assert statuses(tmp_path / "out") == ["unfit", "finished"]

    before = snapshot(tmp_path)
    for setting in ("output.dir=first", "model.init=out/trial-001/model.safetensors"):
        hpctrain.run(config, "--set", setting, "--fresh").refused(78, "model.init", "would move aside")
    assert snapshot(tmp_path) == before


def test_conflicting_values_are_reported_once(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES, {"optimizer": {"nesterov": True}, "sweep": {"optimizer.momentum": "0.9|0"}})
    (warning,) = hpctrain.train(config, ranks=2).messages("warning")
    assert "2 trials do not go together, as in trial 1" in warning
    assert "nesterov" in warning


def test_best_ini_follows_a_project_that_has_moved(hpctrain, tmp_path):
    (tmp_path / "here").mkdir()
    hpctrain.train(write_toy(tmp_path / "here", TWO_RATES))
    (tmp_path / "here").rename(tmp_path / "there")
    hpctrain.train(tmp_path / "there/config.ini")
    assert "already finished" in hpctrain.train(tmp_path / "there/out/best.ini").stdout


def test_what_a_kill_after_the_last_save_left_is_removed(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES)
    hpctrain.train(config)
    for name in (".sweep.csv", ".best.ini", "trial-001/.report.html", "trial-001/attempts/.0001.json"):
        (tmp_path / f"out/{name}.0123456789abcdef.tmp").touch()
    hpctrain.train(config)
    assert not list((tmp_path / "out").rglob(".*.tmp"))


def test_a_trials_partial_first_checkpoint_is_removed_and_not_moved_aside(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES)
    hpctrain.train(config, "sweep.optimizer.lr=0.001")
    (tmp_path / "out/trial-001/checkpoints").mkdir(parents=True)
    (tmp_path / "out/trial-001/checkpoints/.step-00000002.h5.0123456789abcdef.tmp").touch()
    hpctrain.train(config)
    assert not list((tmp_path / "out").rglob(".*.tmp"))


def test_a_table_that_cannot_be_written_ends_all_ranks_in_good_order(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES, {"sweep": {"halving": 2, "ranks_per_trial": 2}})
    hpctrain.train(config, "sweep.optimizer.lr=0.001", ranks=2)
    (tmp_path / "out/sweep.csv").unlink()
    (tmp_path / "out/sweep.csv").mkdir()
    result = hpctrain.run(config, ranks=2)
    result.refused(74, "sweep.csv")
    assert "MPI_ABORT" not in result.stderr


def test_a_stuck_rank_that_both_its_group_and_an_idle_one_find_is_reported_once(site):
    site.configure(TWO_SEEDS, {"sweep": {"ranks_per_trial": 2}, "runtime": {"timeout": "2s"}})
    run = site.start([Rank()] * 3 + [Rank("--fault cudaGraphLaunch:hang")], "", "train.max_steps=", "train.epochs=3")
    run.job.wait_until(lambda: "trial 0: finished" in run.job.stdout and run.traced("faults")[3])
    # Suspended time does not count, so the idle ranks find it later, while mpirun is still ending the job.
    idle = [run.job.rank_pid(rank) for rank in (0, 1)]
    for pid in idle:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(1.8)
    for pid in idle:
        os.kill(pid, signal.SIGCONT)
    run.ended_by_fault(30)[0].refused(70, "no answer from rank 3 ")


def test_one_rank_trials_run_where_nccl_could_not(site):
    site.configure(TWO_SEEDS)
    slices = [sees("MIG-00000100"), sees("MIG-00000101")]
    site.start(slices, "--mig 1", output="slices").ran_on("1.0", "1.1")
    isolated = [sees("0", "--cgroup 1"), sees("0", "--cgroup 0")]
    assert "isolated" not in site.start(isolated, env=SLURM, output="apart").ran_on(1, 0).stderr
    site.start(isolated, "", "sweep.ranks_per_trial=2", env=SLURM).refused_untouched("isolated")
