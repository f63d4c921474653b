"""Real two-node clusters, from the scripts in hosts/, and the jobs that run on them."""

import itertools
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import pytest

from harness.jobs import TIMEOUT, Result
from harness.program import SCHEDULERS

HOSTS = Path(__file__).resolve().parent / "hosts"


class Cluster:
    """Hosts head, node1 and node2. They go down at `close`, or when this process dies."""

    script = "mpi-hosts.sh"

    def __init__(self, folder: Path) -> None:
        unwanted = (*SCHEDULERS, "SBATCH_", "SRUN_", "SQUEUE_", "OMPI_", "HPCTRAIN_", "CUDA_VISIBLE_DEVICES")
        self._env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        path = f"{Path(shutil.which('mpirun')).parent}:/usr/sbin:/usr/bin:/sbin:/bin:{os.environ['PATH']}"
        self._env |= {"CLUSTER_DIR": str(folder), "PATH": path}
        self._holder = subprocess.Popen(
            [HOSTS / self.script, "hold"],
            cwd="/",
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        if self._holder.stdout.readline() != "up\n":
            self.close()
            pytest.fail(f"{self.script} did not bring its cluster up. It needs root, and the packages that it names.")

    def close(self) -> None:
        self._holder.communicate(timeout=TIMEOUT)

    def run(self, *command: object, cwd: Path = Path("/"), env: Mapping[str, object] | None = None) -> Result:
        """Run a command on the submit host."""
        words = ["env", *(f"{name}={value}" for name, value in (env or {}).items()), *map(str, command)]
        done = subprocess.run(
            [HOSTS / self.script, "exec", *words],
            cwd=cwd,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        return Result(" ".join(words), done.returncode, done.stdout, done.stderr)

    def ask(self, *command: object, **options) -> str:
        return self.run(*command, **options).succeeded().stdout.strip()


class BatchJob:
    def __init__(self, scheduler: "Slurm | GridEngine", number: str, folder: Path) -> None:
        self.scheduler = scheduler
        self.number = number
        self._log = folder / f"hpctrain-{number}.out"

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    @property
    def attempts(self) -> int:
        return len(re.findall(r"^train\.sh: job ", self.log, re.MULTILINE))

    def wait_until(self, condition: Callable[[], object], pause: float = 0.05) -> None:
        deadline = time.monotonic() + TIMEOUT
        for poll in itertools.count(1):
            # Asking the scheduler starts several processes, which take the CPU from the job.
            ended = poll % 20 == 0 and not self.scheduler.has(self.number)
            if condition():
                return
            if ended or time.monotonic() > deadline:
                pytest.fail(f"job {self.number} never got there\n{self.log[:3000]}\n[...]\n{self.log[-3000:]}")
            time.sleep(pause)

    def wait_for(self, pattern: str) -> None:
        self.wait_until(lambda: re.search(pattern, self.log, re.MULTILINE))

    def wait(self) -> Result:
        """Until the scheduler has let go of it for good. The one log stands for both streams."""
        self.wait_until(lambda: not self.scheduler.has(self.number), pause=0.3)
        return Result(f"job {self.number}", self.scheduler.status(self.number), "", self.log)

    def warn(self) -> None:
        self.scheduler.warn(self.number)

    def cancel(self) -> None:
        self.scheduler.cancel(self.number)


class Slurm(Cluster):
    script = "slurm-cluster.sh"

    def submit(self, options: str, *arguments: object, cwd: Path, env: Mapping[str, object]) -> BatchJob:
        answer = self.ask("sbatch", *options.split(), "slurm/train.sh", *arguments, cwd=cwd, env=env)
        return BatchJob(self, answer.split()[-1], cwd)

    def has(self, number: str) -> bool:
        return self.field(number, "JobState") not in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")

    def field(self, number: str, name: str) -> str:
        return re.search(rf"\b{name}=(\S*)", self.ask("scontrol", "show", "job", number))[1]

    def status(self, number: str) -> int:
        code, signal = map(int, self.field(number, "ExitCode").split(":"))
        return 128 + signal if signal else code

    def warn(self, number: str) -> None:
        """As --signal=B:USR1 does."""
        self.ask("scancel", "--batch", "--signal=USR1", number)

    def cancel(self, number: str) -> None:
        self.ask("scancel", number)

    def clear(self) -> None:
        self.ask("scancel", "--partition=gpu")


class GridEngine(Cluster):
    script = "sge-cluster.sh"

    def submit(self, options: str, *arguments: object, cwd: Path, env: Mapping[str, object]) -> BatchJob:
        # The script knows nothing of the simulator, so its variable comes as a default of the folder.
        (cwd / ".sge_request").write_text("-v GPUSIM\n")
        answer = self.ask("qsub", *options.split(), "sge/train.sh", *arguments, cwd=cwd, env=env)
        return BatchJob(self, answer.split()[2], cwd)

    def has(self, number: str) -> bool:
        return number in (line.split()[0] for line in self.ask("qstat").splitlines())

    def status(self, number: str) -> int:
        """Of the last attempt's script. The daemons that mpirun starts on other hosts have records too."""
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            records = self.run("qacct", "-j", number).stdout.split("=" * 20)
            codes = [re.search(r"exit_status +(\d+)", text)[1] for text in records if re.search("slots", text)]
            if codes:
                return int(codes[-1])
            time.sleep(0.2)
        pytest.fail(f"job {number} was never accounted for")

    def warn(self, number: str) -> None:
        """With -notify, USR1 announces a suspension."""
        self.ask("qmod", "-sj", number)

    def cancel(self, number: str) -> None:
        self.ask("qdel", number)

    def clear(self) -> None:
        self.run("qdel", "-u", "tester")
