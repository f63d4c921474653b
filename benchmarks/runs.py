"""One timed run of a workload, by hpctrain or by PyTorch."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import WARM_UP_STEPS, Workload

ROOT = Path(__file__).resolve().parents[1]
# Without this glibc returns large blocks to the kernel at every step, which costs PyTorch up to a quarter of its time.
KEEP_MEMORY = ("MALLOC_TRIM_THRESHOLD_=17179869184", "MALLOC_MMAP_MAX_=0")
WITH_REFERENCE = ("env", f"PYTHONPATH={ROOT}/tests/end_to_end")
Words = Sequence[object]


def run(*words: object) -> tuple[str, int]:
    """A command's standard output, and the peak resident bytes of its largest process."""
    command = [str(word) for word in words]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{output.read()}{errors.read()}error: exit {process.returncode}: {shlex.join(command)}")
        return output.read(), usage.ru_maxrss * 1024


@dataclass(frozen=True)
class OurRun:
    rate: float
    peak_bytes: int
    first_step: float | None  # its end, in seconds from the return of MPI_Init


class PreparedWorkload:
    """A workload with its files written, and the commands that train it."""

    def __init__(self, workload: Workload, folder: Path, build: Path, pytorch: str | None = None) -> None:
        self.workload = workload
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.program, self.pytorch = build / "hpctrain", pytorch
        self.config = workload.write(self.folder)
        if workload.is_exported:
            run(*WITH_REFERENCE, pytorch, ROOT / "benchmarks/peer_models.py", self.config, workload.name)

    def hpctrain(self, launcher: Words, settings: Sequence[str], *options: str) -> tuple[str, int]:
        return run(*launcher, self.program, self.config, *(f"--set={setting}" for setting in settings), *options)

    def time_ours(self, launcher: Words, settings: Sequence[str]) -> OurRun:
        with tempfile.TemporaryDirectory(dir=self.folder) as output:
            log, peak_bytes = self.hpctrain(launcher, [*settings, f"output.dir={output}"])
            records = map(json.loads, Path(output, "metrics.jsonl").read_text().splitlines())
            ends = [record["seconds"] for record in records if record["event"] == "step"]
        if len(ends) != self.workload.steps:
            raise SystemExit(f"{log}error: hpctrain took {len(ends)} steps of {self.workload.steps}")
        timed = ends[WARM_UP_STEPS - 1 :]
        initialised = [float(time) for time in re.findall(r"MPI_Init returned at (\d+\.\d+)", log)]
        first_step = ends[0] - min(initialised) if initialised else None
        return OurRun(self.workload.batch * (len(timed) - 1) / (timed[-1] - timed[0]), peak_bytes, first_step)

    def time_theirs(self, launcher: Words, *arguments: str, for_speed: bool = True) -> dict[str, Any]:
        """What peer.py reports, and "peak_bytes". Unless `for_speed`, nothing is done that would add to those."""
        config = self.folder / "peer.ini"
        if not config.exists():
            layers = run(self.program, "model", self.config)[0] if self.workload.is_built_in else ""
            config.write_text(self.config.read_text() + layers)
        environment = (*WITH_REFERENCE, *(KEEP_MEMORY if for_speed else ()))
        peer = (self.pytorch, ROOT / "benchmarks/peer.py", config, self.workload.name, *arguments)
        output, peak_bytes = run(*launcher, *environment, *peer, *(["--count-flops"] if for_speed else []))
        return {**json.loads(output.splitlines()[-1]), "peak_bytes": peak_bytes}


def simulator(build: Path, *options: object) -> Words:
    return (ROOT / "tests/gpusim/run", "--build", build, "--gpus", 1, *options, "--")
