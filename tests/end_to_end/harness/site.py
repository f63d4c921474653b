"""Jobs on simulated GPUs whose ranks each have their own surroundings, and what the simulator saw of them."""

import json
import re
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness.files import write_config, write_shards
from harness.jobs import TIMEOUT, Job, Result, is_alive
from harness.program import Program
from harness.toy import toy_samples

HOST = socket.gethostname()
UUID = r"(?:GPU|MIG)-[0-9a-f]{8}-[0-9a-f-]{27}"
SLURM = {"SLURM_JOB_ID": "7"}
GRID_ENGINE = {"JOB_ID": "7", "SGE_ROOT": "/var/lib/gridengine"}
ONE_STEP = {
    "data": {"train": "data/train-*.h5", "scale": 0.004},
    "layers": {"fc": "linear 3"},
    "train": {"batch": 24, "max_steps": 1},
    "output": {"dir": "out", "log_every": 1},
}
# Settings for a job that trains until it is stopped.
ENDLESS = ("train.max_steps=", "train.epochs=1000000", "output.log_every=100")

# The user stays the same, since Open MPI 5 does not let in a rank of another.
OWN_MOUNTS = ["unshare", "--map-current-user", "--keep-caps", "--mount"]


@dataclass(frozen=True)
class Rank:
    """What sets one rank apart: options for tests/gpusim/run, variables, and shell commands that run before it."""

    simulator: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    shell: str = ""
    own_mounts: bool = False


def sees(gpus: str, simulator: str = "") -> Rank:
    return Rank(simulator, {"CUDA_VISIBLE_DEVICES": gpus})


def on_hosts(*hosts: str) -> list[Rank]:
    return [Rank(f"--host {host}") for host in hosts]


def with_tmpfs(folder: Path | str, size: str, simulator: str = "") -> Rank:
    """A rank that alone finds an empty file system of that size at `folder`."""
    mount = f"mount -t tmpfs -o size={size} tmpfs {shlex.quote(str(folder))}"
    if subprocess.run([*OWN_MOUNTS, "sh", "-c", mount], capture_output=True, check=False).returncode != 0:
        pytest.skip("needs the right to mount in a namespace of its own")
    return Rank(simulator, shell=mount, own_mounts=True)


class Run:
    """A job, with a trace for each rank."""

    def __init__(self, job: Job, traces: Sequence[Path], output: Path) -> None:
        self.job = job
        self.output = output
        self._traces = traces

    def traced(self, topic: str) -> list[list[str]]:
        """For each rank, its lines in that file of the trace, without the host and the process."""
        files = [trace / f"{topic}.txt" for trace in self._traces]
        lines = [file.read_text().splitlines() if file.exists() else [] for file in files]
        return [[line.split(" ", 2)[2] for line in of_rank] for of_rank in lines]

    def calls_of_start_up(self, rank: int) -> list[str]:
        """Of a `check`: the rank's calls that training would make too, so those before the comparison with the CPU."""
        calls = self.traced("calls")[rank]
        if not any(call.startswith("nvtx") for call in calls):
            pytest.skip("this CUDA toolkit has no NVTX")
        return calls[: calls.index("nvtxRangePush compare with the CPU")]

    def wait(self, timeout: float = TIMEOUT) -> Result:
        """Assert that the job ends, and leaves no rank behind."""
        deadline = time.monotonic() + timeout
        while self.job.process.poll() is None or self._has_live_ranks():
            if time.monotonic() > deadline:
                pytest.fail(f"still running after {timeout} s\n{self.job.end()}")
            time.sleep(0.02)
        result = self.job.end()
        assert "gpusim:" not in result.stderr, str(result)
        return result

    def gpus(self) -> list[str]:
        """Assert success, and exactly one context a rank. Each rank's GPU, by its index on its host."""
        result = self.wait().succeeded()
        contexts = self.traced("contexts")
        assert all(len(of_rank) == 1 for of_rank in contexts), f"contexts {contexts}\n{result}"
        return [of_rank[0] for of_rank in contexts]

    def ran_on(self, *gpus: object) -> Result:
        assert self.gpus() == [str(gpu) for gpu in gpus], str(self.job.end())
        return self.job.end()

    def refused(self, code: int, *words: str) -> str:
        """As `Result.refused`. No rank made a second context, and nothing was written."""
        error = self.wait().refused(code, *words)
        assert all(len(of_rank) <= 1 for of_rank in self.traced("contexts"))
        assert not self.output.exists()
        return error

    def refused_untouched(self, *words: str) -> str:
        """Assert exit 69 before any GPU was touched."""
        error = self.refused(69, *words)
        assert not any(self.traced("contexts"))
        return error

    def warned(self, *words: str) -> str:
        """Assert that exactly one warning holds all the words."""
        result = self.wait()
        found = [warning for warning in result.messages("warning") if all(word in warning for word in words)]
        assert len(found) == 1, str(result)
        return found[0]

    def ended_by_fault(self, timeout: float) -> tuple[Result, float]:
        """Assert that an injected fault occurs and the job ends within `timeout` of it. Also gives how soon."""
        faults = [trace / "faults.txt" for trace in self._traces]
        self.job.wait_until(lambda: any(map(Path.exists, faults)))
        result = self.wait(timeout)
        return result, time.time() - min(fault.stat().st_mtime for fault in faults if fault.exists())

    def placement(self) -> list[dict]:
        return json.loads((self.output / "placement.json").read_text())

    def uuids(self) -> list[str]:
        """Those in the log's table, by rank."""
        return re.findall(rf"^ +\d+ +\S+ +({UUID})", self.wait().stdout, re.MULTILINE)

    def _has_live_ranks(self) -> bool:
        files = [trace / "pid" for trace in self._traces]
        return any(is_alive(int(pid)) for file in files if file.exists() for pid in file.read_text().split())


class Site:
    """Runs config.ini, by default one step of the smallest model."""

    def __init__(self, program: Program, scratch: Path) -> None:
        self._program = program
        self._scratch = scratch
        self.folder = program.folder
        (self.folder / "data").mkdir()
        write_shards(self.folder / "data/train", *toy_samples(48, 0))
        self.configure()

    def configure(self, *changes: Mapping[str, Mapping[str, object]]) -> None:
        write_config(self.folder / "config.ini", ONE_STEP, *changes)

    def start(
        self,
        ranks: int | Rank | Sequence[Rank],
        simulator: str = "",
        *settings: str,
        env: Mapping[str, str] | None = None,
        output: str = "out",
        command: Sequence[str] = (),
    ) -> Run:
        """Start that many ranks, or those in a list, under mpirun; or a lone Rank with no launcher.

        Each host has a GPU for each of the job's ranks, unless `simulator` has --gpus.
        """
        launched = not isinstance(ranks, Rank)
        each = [Rank()] * ranks if isinstance(ranks, int) else [ranks] if isinstance(ranks, Rank) else ranks
        traces = [Path(tempfile.mkdtemp(dir=self._scratch)) for _ in each]
        job = self._program.start(
            *command,
            "config.ini",
            *(f"--set={setting}" for setting in (f"output.dir={output}", *settings)),
            ranks=len(each) if launched else None,
            device="cuda",
            simulator=["--state", self._scratch / "state", *simulator.split()],
            env=env,
            wrappers=[self._wrapper(rank, trace) for rank, trace in zip(each, traces, strict=True)],
        )
        return Run(job, traces, self.folder / output)

    def check(self, *arguments, **options) -> Run:
        """`start`, for `hpctrain check`."""
        return self.start(*arguments, command=["check"], **options)

    def _wrapper(self, rank: Rank, trace: Path) -> list[object]:
        script = f'set -e; echo $$ >"$0/pid"; {rank.shell or ":"}; exec "$@"'
        return [
            *(OWN_MOUNTS if rank.own_mounts else []),
            *("env", *(f"{name}={value}" for name, value in rank.env.items())),
            *(*self._program.gpusim, "--within", "--trace", trace),
            *(*rank.simulator.split(), "--", "sh", "-c", script, trace),
        ]
