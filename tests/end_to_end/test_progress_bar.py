"""The bar is for a person at a terminal, and never for a batch log."""

import shlex
import subprocess

import pytest

from harness.program import OPEN_MPI
from harness.toy import write_toy


@pytest.mark.parametrize("launcher", ["", "mpirun -np 2"], ids=["alone", "mpirun"])
@pytest.mark.parametrize("redirection", ["", "| cat"], ids=["terminal", "pipe"])
def test_the_bar_is_drawn_only_on_a_terminal(hpctrain, tmp_path, monkeypatch, launcher, redirection):
    hpctrain.need("cpu")
    runtime = {"device": "cpu", "threads": 1, "time_limit": "4s"}
    changes = {"train": {"epochs": 10000, "batch": 1}, "data": {"validation": None}, "output": {"log_every": "1h"}}
    config = write_toy(tmp_path, changes, {"runtime": runtime, "optimizer": {"lr": 0.001}})
    for name, value in (OPEN_MPI | {"TERM": "xterm"}).items():
        monkeypatch.setenv(name, value)
    command = f"{launcher} {shlex.quote(str(hpctrain.binary))} {config.name} {redirection}"
    screen = subprocess.run(
        ["script", "--quiet", "--command", command, "/dev/null"],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    assert "stopped at step" in screen
    assert ("\033[K[" in screen) == (not redirection)
