"""A search on one node's four GPUs in exclusive mode, which Grid Engine lists out of order."""

import json

import pytest

from harness.runs import assert_same_run
from harness.sweeps import HALVING, assert_halved, assert_same_sweep, read_table, trial_folder
from harness.toy import write_toy

LISTED = "3,1,0,2"
ONE_NODE = "-q all.q@node1"


@pytest.fixture
def stage(stage):
    stage.simulate("--exclusive")
    write_toy(stage.folder, HALVING)
    return stage


def submit(stage, sge, *arguments):
    (stage.folder / "trace/contexts.txt").unlink(missing_ok=True)
    return stage.submit(sge, f"{ONE_NODE} -v CUDA_VISIBLE_DEVICES", *arguments, CUDA_VISIBLE_DEVICES=LISTED)


@pytest.mark.parametrize("size", [1, 4])
def test_qsub_runs_a_sweep_whose_trials_equal_single_runs_even_if_it_is_killed(sge, stage, local, size):
    groups = ("--set", f"sweep.ranks_per_trial={size}")
    log = submit(stage, sge, *groups).wait().succeeded().stderr
    assert stage.gpus_used() == {"node1": [0, 1, 2, 3]}
    seats = json.loads((stage.out / "placement.json").read_text())
    assert [seat["gpu_uuid"][:12] for seat in seats] == [f"GPU-0000000{gpu}" for gpu in LISTED.split(",")]
    assert "GPU utilisation and memory on node1" in log
    assert_halved(stage.out)

    local.train(stage.out / "best.ini", f"output.dir={stage.folder}/alone", ranks=size, device="cuda")
    assert_same_run(trial_folder(stage.out, read_table(stage.out)[0]["trial"]), stage.folder / "alone")

    # A rank dies in the midst of a trial.
    again = (*groups, "--set", "output.dir=killed")
    stage.simulate("--exclusive", "--fault", "cudaGraphLaunch@9:die")
    assert submit(stage, sge, *again).wait().code not in (0, 75)
    assert list((stage.folder / "killed").glob("trial-*/trial.json"))
    assert not (stage.folder / "killed/best.ini").exists()
    stage.simulate("--exclusive")
    submit(stage, sge, *again).wait().succeeded()
    assert_same_sweep(stage.folder / "killed", stage.out)


def test_qsub_requeues_a_warned_sweep(sge, stage):
    write_toy(stage.folder, {"sweep": {"train.epochs": "1000000 | 1 | 1000000"}})
    job = submit(stage, sge, "--fresh")
    job.wait_until(lambda: "trial 1: finished" in job.log and "trial 0: step" in job.log)
    job.warn()
    job.wait_for("trial 0: resuming after step")
    assert job.attempts == 2
    assert "the sweep stopped at rung 1 of 1" in job.log
    assert job.log.count("trial 1: training from") == 1
    assert not list(stage.folder.glob(".hpctrain-job-*"))
