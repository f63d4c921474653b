"""Signals, time limits, frozen ranks and killed ranks.

HPCTRAIN_TEST_KILLS sets how often the last test kills a rank.
"""

import os
import random
import re
import signal
import time
from contextlib import suppress

import pytest

from harness.files import read_metrics, write_shards
from harness.jobs import is_alive
from harness.program import QUICK_END
from harness.runs import assert_same_run, checkpoint_steps, last_logged_step
from harness.toy import toy_samples, write_toy

ENDLESS = {"train": {"epochs": 1000000, "precision": "bf16"}}


def start_training(hpctrain, config, *settings, **options):
    """Start a job, and return once it has taken steps of its own."""
    job = hpctrain.start(config, *(f"--set={setting}" for setting in settings), **options)
    job.wait_until(lambda: job.stdout.count(" lr ") > 2)
    return job


def stopped_step(result, folder):
    assert result.code == 75, str(result)
    assert not result.messages("error"), str(result)
    step = int(re.search(r"stopped at step (\d+) ", result.stdout)[1])
    assert checkpoint_steps(folder)[-1] == step
    assert not (folder / "model.safetensors").exists()
    return step


def finish_and_compare(hpctrain, config, step, **options):
    for folder in ("out", "unbroken"):
        hpctrain.train(
            config, f"train.max_steps={step + 6}", f"output.dir={folder}", "output.checkpoint_every=", **options
        )
    assert_same_run(config.parent / "out", config.parent / "unbroken")


def test_each_signal_to_any_one_rank_however_often_saves_and_stops_all(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, ENDLESS, {"output": {"checkpoint_every": 3}})
    chance = random.Random(0)
    for index, name in enumerate(("USR1", "USR2", "TERM", "INT", "XCPU", "HUP")):
        job = start_training(hpctrain, config, ranks=2, device=device, env=QUICK_END)
        victim = job.rank_pid(index % 2)
        for _ in range(1 + index):
            time.sleep(chance.uniform(0, 0.01))
            with suppress(ProcessLookupError):
                os.kill(victim, getattr(signal, f"SIG{name}"))
        step = stopped_step(job.wait(), tmp_path / "out")
    finish_and_compare(hpctrain, config, step, ranks=2, device=device)


def test_a_signal_to_mpirun_reaches_the_ranks(hpctrain, tmp_path):
    job = start_training(hpctrain, write_toy(tmp_path, ENDLESS), ranks=3)
    job.process.send_signal(signal.SIGUSR1)
    stopped_step(job.wait(), tmp_path / "out")


def test_a_stop_does_not_wait_for_a_long_validation_which_the_resume_then_does(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"train": {"epochs": 1}, "data": {"validation": ", ".join(["long-0.h5"] * 20)}})
    write_shards(tmp_path / "long", *toy_samples(100000, 2))
    job = hpctrain.start(config, "--set=runtime.threads=1")
    job.wait_until(lambda: "epoch 1 took" in job.stdout)
    job.process.send_signal(signal.SIGTERM)
    assert stopped_step(job.wait(), tmp_path / "out") == 5
    assert read_metrics(tmp_path / "out", "validation") == []
    hpctrain.train(config, "data.validation=validation-*.h5")
    assert [record["step"] for record in read_metrics(tmp_path / "out", "validation")] == [5]


@pytest.mark.parametrize("source", ["setting", "scheduler"])
def test_it_stops_by_itself_near_the_time_limit(hpctrain, tmp_path, source):
    config = write_toy(tmp_path, ENDLESS)
    limit, left = (4, 36000) if source == "setting" else (36000, 5)
    scheduler = {"HPCTRAIN_DEADLINE": f"{time.time() + left:.0f}"}
    result = hpctrain.run(config, f"--set=runtime.time_limit={limit}s", ranks=2, env=scheduler | QUICK_END)
    step = stopped_step(result, tmp_path / "out")
    finish_and_compare(hpctrain, config, step, ranks=2)


def test_an_attempt_past_its_deadline_reports_no_progress(hpctrain, tmp_path):
    result = hpctrain.run(write_toy(tmp_path), "--fresh", env={"HPCTRAIN_DEADLINE": "1"})
    assert result.code == 75
    assert re.search(r"after 0 steps .*HPCTRAIN_DEADLINE.* without --fresh", result.stdout)


def test_a_malformed_deadline_is_refused(hpctrain, tmp_path):
    hpctrain.run(write_toy(tmp_path), ranks=2, env={"HPCTRAIN_DEADLINE": "N/A"}).refused(78, "HPCTRAIN_DEADLINE", "N/A")


def test_a_frozen_rank_is_named_and_every_process_ends(hpctrain, tmp_path, device):
    """Both jobs wait for their deadlines side by side."""
    config = write_toy(tmp_path, ENDLESS, {"runtime": {"timeout": "3s"}})
    jobs = []
    for frozen in 0, 2 if device == "cpu" else 1:
        job = start_training(hpctrain, config, f"output.dir=out-{frozen}", ranks=3, device=device)
        pids = [job.rank_pid(rank) for rank in range(3)]
        os.kill(pids[frozen], signal.SIGSTOP)
        jobs.append((job, frozen, pids, time.monotonic()))
    for job, frozen, pids, frozen_at in jobs:
        job.process.wait(max(0, frozen_at + 3 + 10 - time.monotonic()))
        deadline = time.monotonic() + 5
        while any(map(is_alive, pids)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not any(map(is_alive, pids))
        job.wait().refused(70, f"no answer from rank {frozen} on {os.uname().nodename}", "waiting for")


def test_a_job_that_is_suspended_whole_goes_on(hpctrain, tmp_path):
    job = start_training(hpctrain, write_toy(tmp_path, ENDLESS), "runtime.timeout=3s", ranks=2, env=QUICK_END)
    pids = [job.rank_pid(rank) for rank in range(2)]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(4.5)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    logged = last_logged_step(tmp_path / "out")
    job.wait_until(lambda: last_logged_step(tmp_path / "out") > logged + 20)
    os.kill(pids[0], signal.SIGUSR1)
    stopped_step(job.wait(), tmp_path / "out")


def test_a_single_rank_stuck_on_storage_ends(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config, "train.max_steps=2")
    (tmp_path / "out/metrics.jsonl").unlink()
    os.mkfifo(tmp_path / "out/metrics.jsonl")
    hpctrain.run(config, "--set=runtime.timeout=1s").refused(70, "rank 0", "stuck")


def test_a_persistently_slow_rank_is_named(hpctrain, tmp_path):
    layers = {"conv": "conv 64 bias=false kernel=3 padding=12"}
    config = write_toy(tmp_path, ENDLESS, {"layers": layers, "data": {"validation": None}, "optimizer": {"lr": 1e-4}})
    job = start_training(hpctrain, config, ranks=2)
    slow = job.rank_pid(1)
    deadline = time.monotonic() + 90
    # It runs for a tenth of the time. A low priority would slow it only as far as the machine's other work allows.
    while "rank 1 on" not in job.stderr and time.monotonic() < deadline:
        os.kill(slow, signal.SIGSTOP)
        time.sleep(0.09)
        os.kill(slow, signal.SIGCONT)
        time.sleep(0.01)
    assert any("rank 1 on" in text and "slow" in text for text in job.end().messages("warning"))


def test_whenever_a_rank_is_killed_the_run_ends_with_the_unbroken_weights(hpctrain, tmp_path):
    config = write_toy(tmp_path, ENDLESS, {"output": {"checkpoint_every": 2}})
    chance = random.Random(1)
    torn_saves = 0
    for _ in range(int(os.environ.get("HPCTRAIN_TEST_KILLS", "30"))):
        job = hpctrain.start(config, ranks=2, env=QUICK_END)
        moment = chance.choice(["placement", "batches of", " lr ", " lr ", "save", "save"])
        job.wait_until(lambda job=job, moment=moment: (" lr " if moment == "save" else moment) in job.stdout)
        victim = job.rank_pid(0 if moment == "save" else chance.randrange(2))
        time.sleep(chance.uniform(0, 0.05))
        while moment == "save" and job.process.poll() is None and not any(tmp_path.glob("out/checkpoints/.*")):
            pass
        os.kill(victim, signal.SIGKILL)
        result = job.wait()
        assert result.code != 0
        assert not [message for message in result.messages("warning") if "damaged" in message], str(result)
        torn_saves += any(tmp_path.glob("out/checkpoints/.*"))
    assert torn_saves > 0
    finish_and_compare(hpctrain, config, checkpoint_steps(tmp_path / "out")[-1], ranks=2)
    assert not any(tmp_path.glob("out/**/.*"))
