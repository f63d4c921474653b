"""Slurm steps without PMIx, and limits on files and on the address space."""

import socket
from bisect import bisect_left

import pytest

from harness.program import QUICK_END
from harness.toy import write_toy


def slurm_step(tasks, rank=0):
    names = {"JOB_ID": 7, "JOBID": 7, "STEP_ID": 0, "STEPID": 0, "NODELIST": socket.gethostname(), "NNODES": 1}
    names |= {"NTASKS": tasks, "STEP_NUM_TASKS": tasks, "TASKS_PER_NODE": tasks, "PROCID": rank, "LOCALID": rank}
    return {f"SLURM_{name}": str(value) for name, value in names.items()}


def limited(option):
    return ["bash", "-c", f'ulimit {option}; exec "$@"', "bash"]


def test_every_command_works_as_the_only_task_of_a_step_without_pmix(hpctrain, tmp_path):
    hpctrain.need("cpu")
    config = write_toy(tmp_path)
    for command in ["--version"], ["inspect", "train-0.h5"], ["model", config], [config], ["evaluate", config]:
        assert not hpctrain.run(*command, env=slurm_step(1)).succeeded().messages("warning")


def test_several_tasks_without_pmix_get_one_message_and_write_nothing(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    second = hpctrain.start(config, env=slurm_step(2, 1))
    for command in [config], ["pack", "--inputs", "train-0.h5", "--output", "out"]:
        hpctrain.run(*command, env=slurm_step(2)).refused(69, "2 ranks", "--mpi=pmix")
    assert (second.wait().code, second.stderr) == (69, "")
    assert not list(tmp_path.glob("out*"))


def test_a_limit_on_files_is_one_error_for_every_command_that_writes(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    for command in (
        [config, "--set=output.dir=other"],
        ["predict", config, "--input", "train-0.h5", "--output", "p.h5"],
        ["pack", "--inputs", "train-0.h5", "--output", "packed"],
        ["report", "out"],
    ):
        # The log is a file too, so it goes through a pipe.
        piped = ["bash", "-c", 'set -o pipefail; "$@" 2>&1 >/dev/null | cat >&2', "bash", *limited("-f 1")]
        hpctrain.run(*command, wrappers=[piped]).refused(74, "File too large")


def test_a_limit_below_the_files_of_mpi_itself_is_one_error(hpctrain, tmp_path):
    result = hpctrain.run(write_toy(tmp_path), ranks=2, wrappers=[limited("-f 1000")] * 2, env=QUICK_END)
    result.refused(74, "ulimit -f", "MPI")


def test_any_limit_on_the_address_space_ends_in_success_or_in_one_error(hpctrain, tmp_path):
    hpctrain.need("cpu")
    if hpctrain.has_address_sanitizer():
        pytest.skip("AddressSanitizer cannot start in a limited address space")

    def run(mebibytes, *command):
        return hpctrain.run(*command, wrappers=[limited(f"-s 8192 -v {mebibytes << 10}")])

    # Below this the system cannot even load the program's libraries.
    least = bisect_left(range(4096), True, key=lambda mebibytes: run(mebibytes, "--version").code == 0)
    # Wide enough that OpenMP starts its threads.
    layers = {"conv": "conv 256 bias=false padding=12"}
    config = write_toy(tmp_path, {"layers": layers, "runtime": {"threads": 16}, "train": {"max_steps": 1}})
    errors = ""
    for limit in range(least, least + 2000, 24):
        result = run(limit, config, "--fresh")
        if result.code == 0:
            break
        errors += result.refused(69, "address space", f"{limit}" if limit < 1024 else "GiB", "ulimit -v")
    result.succeeded()
    assert "too little for MPI to start" in errors
    assert "too little for this job" in errors
