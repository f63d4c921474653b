"""A running command, and what it left behind."""

import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

TIMEOUT = 120
# What the C++ runtime, Open MPI, HDF5 and the sanitizers print when a program dies or is careless.
CRASH = re.compile(
    r"terminate called|Process received signal|exited on signal|Segmentation fault|core dumped|HDF5-DIAG|Sanitizer"
    r"|\[0x[0-9a-f]{6,}\]"
)


def is_alive(pid: int) -> bool:
    """A zombie is not."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@dataclass(frozen=True)
class Result:
    command: str
    code: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return f"$ {self.command}\nexit {self.code}\n--- stdout\n{self.stdout[-4000:]}--- stderr\n{self.stderr}"

    def messages(self, level: str) -> list[str]:
        """Each "error" or "warning", with its indented advice."""
        return re.findall(rf"^{level}: .*(?:\n  .*)*", self.stderr, re.MULTILINE)

    def succeeded(self) -> "Result":
        assert self.code == 0, str(self)
        assert not self.messages("error"), str(self)
        assert not CRASH.search(self.stderr), str(self)
        return self

    def refused(self, code: int, *words: str) -> str:
        """Assert this exit code, exactly one error, which holds all the words, and no stack trace."""
        errors = self.messages("error")
        assert self.code == code, str(self)
        assert len(errors) == 1, str(self)
        assert not [word for word in words if word not in errors[0]], str(self)
        assert not CRASH.search(self.stderr), str(self)
        return errors[0]


class Job:
    """A command in a session of its own, so that its processes, and no others, can be found and ended."""

    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], logs: Path) -> None:
        self._command = shlex.join(command)
        self._logs = logs
        self._ended = False
        with (logs / "stdout").open("wb") as stdout, (logs / "stderr").open("wb") as stderr:
            self.process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def stdout(self) -> str:
        return (self._logs / "stdout").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        # Open MPI 5 ends its own notices with a NUL, which would hide the start of the next line.
        return (self._logs / "stderr").read_text(errors="replace").replace("\0", "")

    def rank_pid(self, rank: int) -> int:
        """The process of a rank that mpirun has started."""
        wanted = f"OMPI_COMM_WORLD_RANK={rank}".encode()
        return next(pid for pid in self._pids() if wanted in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))

    def wait_until(self, condition: Callable[[], object], timeout: float = TIMEOUT) -> None:
        """Return while the job still runs, as in `job.wait_until(lambda: "step" in job.stdout)`."""
        deadline = time.monotonic() + timeout
        while True:
            ended = self.process.poll() is not None  # first, or the job could get there and end between the two
            if condition():
                return
            if ended or time.monotonic() > deadline:
                pytest.fail(f"the job never got there\n{self.end()}")
            time.sleep(0.02)

    def wait(self, timeout: float = TIMEOUT) -> Result:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        if self.process.returncode is None:
            pytest.fail(f"still running after {timeout} s\n{self.end()}")
        return self.end()

    def end(self) -> Result:
        """Kill whatever is left of the job."""
        if self.process.poll() is None:
            self.process.terminate()  # mpirun then removes its shared memory
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
        for pid in self._pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._ended = True
        return Result(self._command, self.process.wait(), self.stdout, self.stderr)

    def _pids(self) -> list[int]:
        if self._ended:  # its number may be another session's by now
            return []
        pids = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getsid(pid) == self.process.pid:
                    pids.append(pid)
        return pids
