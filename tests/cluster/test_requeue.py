"""Warnings, deadlines and requeueing on real schedulers, with one rank on each of two nodes."""

import re
import shlex
import time

import pytest

from harness.files import read_metrics
from harness.toy import write_toy

TWO_NODES = {"slurm": "--nodes=2 --ntasks-per-node=1 --gpus-per-node=1", "sge": "-pe mpi-rr 2"}
ENDLESS = ("--set", "train.epochs=100000")
ROUTES = {"srun": "slurm", "mpirun": "slurm", "qsub": "sge"}


@pytest.fixture
def submit(request, stage, route):
    def submit(*arguments, options="", **env):
        scheduler = ROUTES[route]
        options = f"{TWO_NODES[scheduler]} {options}"
        return stage.submit(request.getfixturevalue(scheduler), options, *arguments, HPCTRAIN_LAUNCHER=route, **env)

    return submit


def finish_soon_after_the_last_checkpoint(stage) -> None:
    """An endless run cannot finish before it is warned. This gives its next attempt an end."""
    stage.replace_program(
        "saved=(out/checkpoints/step-*.h5); step=${saved[-1]##*-}\n"
        f'exec {shlex.quote(str(stage.program))} "$@" --set train.max_steps=$((10#${{step%.h5}} + 7))'
    )


def assert_like_an_unbroken_run(stage, local) -> None:
    steps = [record["step"] for record in read_metrics(stage.out, "step")]
    assert steps == list(range(1, steps[-1] + 1))
    settings = [ENDLESS[1], f"train.max_steps={steps[-1]}", f"output.dir={stage.folder}/unbroken"]
    local.train(stage.folder / "config.ini", *settings, ranks=2, device="cuda")
    assert (stage.out / "model.safetensors").read_bytes() == (stage.folder / "unbroken/model.safetensors").read_bytes()


@pytest.mark.parametrize("route", ROUTES)
def test_a_warned_job_saves_is_requeued_and_ends_with_the_unbroken_runs_weights(submit, stage, local):
    job = submit(*ENDLESS, "--fresh")
    job.wait_for(r" step 3/")
    finish_soon_after_the_last_checkpoint(stage)
    job.warn()
    job.wait().succeeded()
    assert job.attempts == 2
    assert job.log.count(" step 1/") == 1, "the restart began again, or emptied the log"
    assert_like_an_unbroken_run(stage, local)


@pytest.mark.parametrize("route", ["mpirun"])
def test_a_warning_that_misses_mpiruns_own_node_still_stops_every_rank(submit, stage, slurm):
    job = submit(*ENDLESS, options="--no-requeue")
    job.wait_for(r" step 3/")
    slurm.ask("scancel", "--signal=USR1", job.number)
    assert job.wait().code == 75
    assert "not requeued: Slurm refused" in job.log
    step = int(re.search(r"stopped at step (\d+)", job.log)[1])
    assert (stage.out / f"checkpoints/step-{step:08}.h5").exists()


@pytest.mark.parametrize("route", ["mpirun"])
def test_slurms_warning_before_the_time_limit_reaches_the_ranks_on_mpiruns_own_node(submit, stage):
    stage.replace_program("trap 'echo warned on $(hostname); exit' USR1; while :; do sleep 0.1; done")
    job = submit(options="--time=1")  # so the warning is due at once, though Slurm looks only twice a minute
    job.wait_for("warned on node1|requeueing")  # the second if it came before the ranks had started


@pytest.mark.parametrize("route", ["mpirun"])
def test_a_checkpoint_survives_the_kill_with_which_mpirun_follows_term(submit, stage, local):
    write_toy(stage.folder, {"output": {"checkpoint_every": 1}})
    job = submit(*ENDLESS)
    job.wait_until(lambda: list(stage.out.glob("checkpoints/step-*.h5")))
    job.cancel()
    job.wait()
    assert job.attempts == 1
    finish_soon_after_the_last_checkpoint(stage)
    again = submit(*ENDLESS, options="--time=10")
    again.wait().succeeded()
    assert " step 1/" not in again.log
    assert_like_an_unbroken_run(stage, local)


@pytest.mark.parametrize("route", ["srun", "qsub"])
def test_a_cancelled_job_saves_and_is_not_requeued(submit, stage):
    job = submit(*ENDLESS)
    job.wait_for(r" step 3/")
    job.cancel()
    job.wait()
    assert "stopped at step" in job.log
    assert list(stage.out.glob("checkpoints/step-*.h5"))
    assert job.attempts == 1


@pytest.mark.parametrize("route", ROUTES)
def test_a_failed_job_is_not_requeued(submit):
    job = submit("--set", "train.epoch=2")
    job.wait().refused(78, "epochs")
    assert job.attempts == 1


@pytest.mark.parametrize("route", ["srun"])
def test_a_killed_rank_ends_the_job_without_waiting_for_the_programs_timeout(submit, stage, slurm):
    stage.replace_program(f'echo $$ >"pid$SLURM_PROCID"; exec {shlex.quote(str(stage.program))} "$@"')
    job = submit(*ENDLESS, "--set", "runtime.timeout=1h")
    job.wait_for(r" step 3/")
    slurm.ask("kill", "-KILL", (stage.folder / "pid0").read_text().strip())
    assert job.wait().code not in (0, 75)
    assert job.attempts == 1


@pytest.mark.parametrize("route", ["srun", "qsub"])
def test_a_job_that_twice_makes_no_progress_is_given_up(submit, stage):
    stage.replace_program("exit 75")
    job = submit()
    assert job.wait().code == 75
    assert job.attempts == 2


def test_a_heterogeneous_job_gets_its_earliest_deadline_and_is_requeued(stage, slurm):
    stage.replace_program('echo "deadline $HPCTRAIN_DEADLINE"; exit 75')
    before = int(time.time())
    job = stage.submit(slurm, "--time=90 --ntasks-per-node=1 --gpus-per-node=1 : --time=60 --ntasks=1")
    job.wait_for("requeueing")
    job.wait_until(lambda: slurm.field(job.number, "Restarts") == "1", pause=0.3)
    assert before - 1 <= int(re.search(r"^deadline (\d+)$", job.log, re.MULTILINE)[1]) - (3600 - 60) <= time.time() + 1


@pytest.mark.parametrize("route", ROUTES)
def test_every_node_gets_the_deadline_and_the_libraries_but_not_the_submit_hosts_gpus(submit, stage, route):
    stage.replace_program('echo "seen $(hostname) $HPCTRAIN_DEADLINE ${CUDA_VISIBLE_DEVICES-none} $LD_LIBRARY_PATH"')
    before = int(time.time())
    job = submit(options="-l s_rt=1:00:00" if route == "qsub" else "--time=60", CUDA_VISIBLE_DEVICES="3")
    job.wait().succeeded()
    seen = re.findall(r"^seen (\S+) (\d+) (\S+) (.*)", job.log, re.MULTILINE)
    assert sorted(host for host, *_ in seen) == ["node1", "node2"]
    for _, deadline, gpus, libraries in seen:
        assert before - 1 <= int(deadline) - (3600 - 60) <= time.time() + 1
        assert gpus == ("none" if route == "qsub" else "0")
        assert stage.env["LD_LIBRARY_PATH"] in libraries
