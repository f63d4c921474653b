"""A stand-in for a user's checkout, in a folder that the clusters' test user can read and write."""

import shutil
import subprocess
from collections import Counter
from pathlib import Path

from harness.program import ROOT

JOB_SCRIPTS = ("slurm/train.sh", "sge/train.sh", "scripts/lib/batch_job.sh")


def copy_job_scripts(folder: Path) -> None:
    for name in JOB_SCRIPTS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)


def write_script(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


def open_to_all(folder: Path) -> None:
    subprocess.run(["chmod", "-R", "a+rwX", folder], check=True)


class Stage:
    """The job scripts and ./hpctrain, and four simulated GPUs on each host, which all of a test's jobs share."""

    def __init__(self, folder: Path, build: Path) -> None:
        self.folder = folder
        self.out = folder / "out"
        self.program = build / "hpctrain"
        copy_job_scripts(folder)
        (folder / "hpctrain").symlink_to(self.program)
        self.env = {}
        self.simulate()

    def simulate(self, *options: str) -> None:
        """Gives the jobs to come these options of tests/gpusim/run."""
        simulator = [ROOT / "tests/gpusim/run", "--build", self.program.parent, "--gpus", "4", *options]
        for name in "GPUSIM", "LD_LIBRARY_PATH":
            command = [*simulator, "--state", "gpus", "--trace", "trace", "--", "printenv", name]
            self.env[name] = subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def submit(self, scheduler, options: str = "", *arguments: object, **env: object):
        open_to_all(self.folder)
        return scheduler.submit(options, *arguments, cwd=self.folder, env=self.env | env)

    def replace_program(self, script: str) -> None:
        write_script(self.folder / "hpctrain", script)

    def gpus_used(self) -> dict[str, list[int]]:
        """By host, having checked that no process made more than one context."""
        contexts = [line.split() for line in (self.folder / "trace/contexts.txt").read_text().splitlines()]
        assert set(Counter((host, pid) for host, pid, _ in contexts).values()) <= {1}, contexts
        hosts = {host for host, _, _ in contexts}
        return {host: sorted(int(gpu) for where, _, gpu in contexts if where == host) for host in hosts}
