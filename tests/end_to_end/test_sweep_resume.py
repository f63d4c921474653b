"""Sweeps that are stopped, killed, held up or changed."""

import os
import random
import re
import signal
import time
from contextlib import suppress

import h5py
import pytest

from harness.files import write_shards
from harness.program import QUICK_END
from harness.runs import checkpoint_steps, snapshot
from harness.site import Rank
from harness.sweeps import HALVING, assert_same_sweep, statuses, trial_folder
from harness.toy import toy_samples, write_toy

TWO_RATES = {"sweep": {"optimizer.lr": "0.001 | 0.05"}}
# On two groups, the second soon has nothing to do.
LOPSIDED = {"sweep": {"train.epochs": "1000000 | 1"}, "output": {"log_every": 100}}


def test_killed_and_stopped_at_random_it_ends_with_the_unbroken_table(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, HALVING, {"runtime": {"threads": 1}, "output": {"checkpoint_every": 2}})
    hpctrain.train(config, "output.dir=unbroken", device=device)
    chance = random.Random(0)
    codes = []
    while 0 not in codes:
        job = hpctrain.start(config, ranks=2, device=device, env=QUICK_END)
        # A little further each time, so that it ends however slow the machine is.
        lines = chance.randint(1, 12) + 2 * len(codes)
        while job.process.poll() is None and len(re.findall(r" lr |: paused|: finished", job.stdout)) < lines:
            time.sleep(0.002)
        with suppress(OSError, StopIteration):
            os.kill(job.rank_pid(chance.randrange(2)), signal.SIGUSR1 if len(codes) % 3 == 2 else signal.SIGKILL)
        result = job.wait()
        assert not result.messages("error"), str(result)
        codes.append(result.code)
        assert len(codes) < 40, codes
    assert len(codes) > 1
    assert_same_sweep(tmp_path / "out", tmp_path / "unbroken")
    assert not list((tmp_path / "out").rglob(".*.tmp"))


def test_a_trial_killed_between_its_save_and_its_record_is_scored_without_training_again(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES, {"sweep": {"halving": 2}})
    hpctrain.train(config, "output.dir=unbroken")
    hpctrain.train(config)
    (tmp_path / "out/trial-000/trial.json").unlink()
    assert "training from step" not in hpctrain.train(config).stdout
    assert_same_sweep(tmp_path / "out", tmp_path / "unbroken")
    (tmp_path / "out/trial-001/trial.json").unlink()
    hpctrain.run(config).refused(65, "trial-001", "past the rung")


@pytest.mark.parametrize("victim", [0, 1])
def test_a_signal_to_one_rank_even_an_idle_one_saves_and_stops_every_group(hpctrain, tmp_path, victim):
    config = write_toy(tmp_path, LOPSIDED, {"sweep": {"train.epochs": "1000000 | 1 | 1000000"}})
    job = hpctrain.start(config, ranks=3, env=QUICK_END)
    job.wait_until(lambda: all(text in job.stdout for text in ("0: step", "1: finished", "2: step")))
    os.kill(job.rank_pid(victim), signal.SIGTERM)
    result = job.wait()
    assert (result.code, result.messages("error")) == (75, []), str(result)
    steps = [checkpoint_steps(trial_folder(tmp_path / "out", trial))[-1] for trial in range(3)]
    assert f"the sweep stopped at rung 1 of 1, after {sum(steps)} steps in this attempt, on a signal" in result.stdout
    assert statuses(tmp_path / "out") == ["pending", "finished", "pending"]


def test_it_stops_by_itself_near_the_time_limit_and_starts_no_further_trial(hpctrain, tmp_path):
    result = hpctrain.run(write_toy(tmp_path, LOPSIDED), "--set=runtime.time_limit=3s")
    assert result.code == 75, str(result)
    assert "near runtime.time_limit" in result.stdout
    assert not (tmp_path / "out/trial-001").exists()


@pytest.mark.parametrize("size", [1, 2])
def test_waiting_for_a_group_at_work_is_no_time_out_but_waiting_for_a_frozen_one_is(hpctrain, tmp_path, size):
    config = write_toy(tmp_path, LOPSIDED, {"runtime": {"timeout": "2s"}, "sweep": {"ranks_per_trial": size}})
    job = hpctrain.start(config, ranks=2 * size, env=QUICK_END)
    job.wait_until(lambda: "trial 1: finished" in job.stdout)
    long_enough = time.monotonic() + 7
    job.wait_until(lambda: time.monotonic() > long_enough)
    os.kill(job.rank_pid(size - 1), signal.SIGSTOP)
    job.wait(30).refused(70, f"no answer from rank {size - 1} ")


def test_a_stuck_group_ends_the_job_while_another_is_still_at_work(site):
    endless = {"train": {"max_steps": None, "epochs": 1000000}, "output": {"log_every": 100}}
    site.configure(
        endless, {"data": {"validation_fraction": 0.25}, "sweep": {"train.seed": "0|1", "ranks_per_trial": 2}}
    )
    run = site.start([Rank()] * 3 + [Rank("--fault cudaGraphLaunch@3:hang")], "", "runtime.timeout=3s")
    error = run.ended_by_fault(30)[0].refused(70, "no answer from rank 3 ", "rank 2")
    assert not re.search(r"ranks? [01]", error)


def test_bad_data_in_one_trial_saves_the_others_and_is_reported_once(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"train": {"epochs": 1000000}, "sweep": {"data.train": "train-*.h5 | nan-0.h5"}})
    x, y = toy_samples(20000, 0)
    x = x.astype("f4")
    x[-1] = float("nan")
    write_shards(tmp_path / "nan", x, y)
    hpctrain.run(config, "--set=data.shuffle=none", ranks=2).refused(65, "trial 1: ", "nan-0.h5", "19999")
    assert checkpoint_steps(tmp_path / "out/trial-000")
    assert not (tmp_path / "out/trial-001/trial.json").exists()


def test_a_changed_sweep_is_refused_until_fresh_moves_the_old_one_aside(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES)
    hpctrain.train(config)
    before = snapshot(tmp_path / "out")
    for change, words in {
        "sweep.optimizer.lr=0.001|0.04": "trial 1's optimizer.lr was 0.05 and is now 0.04",
        "sweep.optimizer.lr=0.001": "number of trials was 2",
        "sweep.train.seed=1|2": "what it varies",
        "sweep.metric=accuracy": "sweep.metric was loss",
        "sweep.halving=2": "rungs",
        "train.epochs=3": "train.epochs was 2",
        "sweep.optimizer.lr=": "holds a sweep",
    }.items():
        hpctrain.run(config, "--set", change).refused(78, words, "--fresh")
    assert snapshot(tmp_path / "out") == before

    hpctrain.run(config, "--set=sweep.optimizer.lr=", "--fresh").succeeded()
    kept = snapshot(tmp_path / "out/earlier-1")
    assert {
        tmp_path / "out" / path.relative_to(tmp_path / "out/earlier-1"): data for path, data in kept.items()
    } == before
    hpctrain.run(config).refused(78, "holds a single run", "--fresh")
    hpctrain.run(config, "--fresh").succeeded()
    assert (tmp_path / "out/earlier-2/model.safetensors").exists()


@pytest.mark.parametrize("shard", ["train-0.h5", "validation-0.h5"])
def test_later_trials_must_have_the_same_data(hpctrain, tmp_path, shard):
    config = write_toy(tmp_path, TWO_RATES)
    hpctrain.train(config, "sweep.optimizer.lr=0.001")
    with h5py.File(tmp_path / shard, "r+") as file:
        file["x"][0] = 0
    hpctrain.run(config).refused(78, "trial 1: the data is not that which trial 0")


def test_a_second_job_keeps_out_of_a_running_sweeps_folder(hpctrain, tmp_path):
    config = write_toy(tmp_path, LOPSIDED)
    job = hpctrain.start(config)
    job.wait_until(lambda: "trial 0: step" in job.stdout)
    hpctrain.run(config, "--fresh").refused(74, "out")
    assert job.process.poll() is None
