"""A log whose reader leaves or stalls, and a terminal that hangs up, cost no work."""

import fcntl
import os
import re
import signal
import tempfile
import termios
from pathlib import Path

import pytest

from harness.jobs import Job
from harness.program import OPEN_MPI, QUICK_END, ROOT
from harness.runs import checkpoint_steps, last_logged_step
from harness.toy import write_toy

ENDLESS = {"train": {"epochs": 1000000}, "runtime": {"threads": 1, "timeout": "2s"}}
SWEEP = {"sweep": {"optimizer.lr": "0.01 | 0.02"}}


def redirected(redirection):
    return ["sh", "-c", f'exec "$@" {redirection}', "sh"]


@pytest.fixture
def log(tmp_path):
    """The reading end of the pipe named log. A full pipe is a page long."""
    os.mkfifo(tmp_path / "log")
    with open(os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        yield reader


def train_on(job, folder, steps=20):
    """Return the last step, once that many more have been taken."""
    job.wait_until((folder / "metrics.jsonl").exists)
    wanted = last_logged_step(folder) + steps
    job.wait_until(lambda: last_logged_step(folder) >= wanted)
    return wanted


def assert_saves_on(number, job, folder, pid=None):
    step = train_on(job, folder)
    os.kill(pid or job.process.pid, number)
    assert job.wait().code == 75
    assert checkpoint_steps(folder)[-1] >= step


@pytest.mark.parametrize("kind", ["run", "sweep"])
def test_training_outlives_the_reader_and_a_hang_up_saves_it(hpctrain, tmp_path, log, kind):
    config = write_toy(tmp_path, ENDLESS, SWEEP if kind == "sweep" else {})
    folder = tmp_path / ("out/trial-000" if kind == "sweep" else "out")
    job = hpctrain.start(config, wrappers=[redirected(">log 2>&1")])
    train_on(job, folder)
    log.close()
    assert_saves_on(signal.SIGHUP, job, folder)


def test_under_nohup_a_hang_up_changes_nothing(hpctrain, tmp_path):
    job = hpctrain.start(write_toy(tmp_path, ENDLESS), wrappers=[["nohup"]])
    train_on(job, tmp_path / "out")
    job.process.send_signal(signal.SIGHUP)
    assert_saves_on(signal.SIGTERM, job, tmp_path / "out")


def test_ranks_train_save_and_end_while_nothing_reads_and_the_reader_later_gets_all(hpctrain, tmp_path, log):
    config = write_toy(tmp_path, ENDLESS)
    job = hpctrain.start(config, ranks=2, wrappers=[redirected(">log 2>&1")] * 2, env=QUICK_END)
    train_on(job, tmp_path / "out", 100)
    assert_saves_on(signal.SIGTERM, job, tmp_path / "out", job.rank_pid(1))
    text = log.readall().decode()
    last = checkpoint_steps(tmp_path / "out")[-1]
    assert re.findall(r" step (\d+)/", text) == [str(step) for step in range(1, last + 1)]
    assert f"stopped at step {last} " in text.splitlines()[-1]


def test_an_error_gets_out_while_the_progress_is_stalled(hpctrain, tmp_path, log):
    config = write_toy(tmp_path, ENDLESS)
    job = hpctrain.start(config, ranks=2, wrappers=[redirected(">log")] * 2, env=QUICK_END)
    train_on(job, tmp_path / "out", 100)
    os.kill(job.rank_pid(1), signal.SIGSTOP)
    job.wait().refused(70, "no answer from rank 1")


def test_a_terminal_that_is_paused_holds_up_neither_training_nor_the_end(hpctrain, tmp_path):
    screen, terminal = os.openpty()
    termios.tcflow(terminal, termios.TCOOFF)  # as Ctrl-S does
    wrapper = redirected(f">{os.ttyname(terminal)} 2>&1")
    job = hpctrain.start(write_toy(tmp_path, ENDLESS), wrappers=[wrapper], env={"TERM": "xterm"})
    assert_saves_on(signal.SIGINT, job, tmp_path / "out")
    os.close(terminal)
    os.close(screen)


def test_the_log_of_a_job_without_standard_streams_goes_into_no_file(hpctrain, tmp_path):
    hpctrain.run(write_toy(tmp_path), wrappers=[redirected("<&- >&- 2>&-")]).succeeded()
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert tmp_path / "out/model.safetensors" in files
    assert not [path for path in files if b"step 1/10" in path.read_bytes()]


def test_a_result_that_cannot_be_written_is_an_error(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    os.mkfifo(tmp_path / "pipe")
    for command in ["--help"], ["model", config], ["inspect", "train-0.h5"], ["evaluate", config]:
        for redirection in ">/dev/full", ">&-", "3<>pipe >pipe 3<&-":
            hpctrain.run(*command, wrappers=[redirected(redirection)]).refused(74, "standard output")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT], ids=["hang-up", "ctrl-c"])
def test_the_demos_protect_mpirun_from_a_closed_pipe_and_from_the_terminal(hpctrain, tmp_path, log, number):
    hpctrain.need("cpu")
    script = 'set -euo pipefail; root=$1; source "$root/scripts/lib/train_here.sh"; cd "$2"; shift 2; '
    script += 'exec >log 2>&1; stage Training run_sheltered "$@"'
    mpirun = ["mpirun", "-np", "2", str(hpctrain.binary), str(write_toy(tmp_path, ENDLESS))]
    logs = Path(tempfile.mkdtemp(dir=tmp_path))
    env = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""), "TMPDIR": str(logs)}
    env |= OPEN_MPI | QUICK_END | {"CUDA_VISIBLE_DEVICES": ""}
    job = Job(["bash", "-c", script, "demo", str(ROOT), str(tmp_path), *mpirun], tmp_path, env, logs)
    try:
        train_on(job, tmp_path / "out")
        log.close()
        train_on(job, tmp_path / "out", 200)
        assert_saves_on(number, job, tmp_path / "out", -job.process.pid)
    finally:
        job.end()
