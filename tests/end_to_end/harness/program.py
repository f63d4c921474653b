"""Starting the real program: alone or under mpirun, on the CPU or on GPUs.

HPCTRAIN_BUILD names the build folder; by default it is where ./hpctrain points. GPUs are simulated unless
HPCTRAIN_TEST_GPU=real.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pytest

from harness.files import read_dataset
from harness.jobs import TIMEOUT, Job, Result

ROOT = Path(__file__).resolve().parents[3]
REAL_GPUS = os.environ.get("HPCTRAIN_TEST_GPU") == "real"

# Any user, more ranks than cores, and no time spent probing for networks. PRTE is Open MPI 5's launcher.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_ess_singleton_isolated": "1",
}
# mpirun would otherwise wait two seconds after every exit code but 0.
QUICK_END = {"OMPI_MCA_odls_base_sigkill_timeout": "0"}
# The tests may themselves be running in a batch job, which the program must not take for its own.
SCHEDULERS = ("SLURM_", "SGE_", "PE_HOSTFILE", "JOB_ID", "NSLOTS", "PMI_", "PMIX_", "OMPI_COMM_WORLD_")


def count_real_gpus() -> int:
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True).stdout
    count = sum(line.startswith("GPU ") for line in listing.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if visible is None else min(count, len(visible.replace(",", " ").split()))


class Program:
    """Runs hpctrain in `folder`, and keeps its own files in `scratch`."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.build = Path(os.environ.get("HPCTRAIN_BUILD") or (ROOT / "hpctrain").resolve().parent).resolve()
        self.binary = self.build / "hpctrain"
        facts = self.build / "tests/end_to_end/devices.txt"
        if not (self.binary.exists() and facts.exists()):
            pytest.exit(f"{self.build} holds no build with tests: run scripts/test.sh, or set HPCTRAIN_BUILD", 1)
        self.devices = facts.read_text().split()
        self.gpusim = (ROOT / "tests/gpusim/run", "--build", self.build)
        self.folder = folder
        self._scratch = scratch
        self._jobs: list[Job] = []

    def need(self, device: str) -> None:
        if device not in self.devices:
            pytest.skip(f"the {device} back end was not built")

    def has_address_sanitizer(self) -> bool:
        return b"__asan_init" in self.binary.read_bytes()

    def start(
        self,
        *arguments: object,
        ranks: int | None = None,
        device: str | None = None,
        gpus: int | None = None,
        simulator: Sequence[object] = (),
        env: Mapping[str, str] | None = None,
        wrappers: Sequence[Sequence[object]] = (),
    ) -> Job:
        """Start `hpctrain ARGUMENTS` in the background, with no launcher unless `ranks` is given.

        With device "cpu" no GPU is visible. With "cuda" there are `gpus`, by default one a rank, and `simulator` holds
        more options for tests/gpusim/run. With neither, it is the CPU if that back end was built. `wrappers`
        holds, for each rank, the words that come before the program.
        """
        device = device or self.devices[0]
        self.need(device)
        logs = Path(tempfile.mkdtemp(dir=self._scratch))
        environment = {name: value for name, value in os.environ.items() if not name.startswith(SCHEDULERS)}
        # Launchers that share a session folder race to make and remove it.
        environment |= OPEN_MPI | {"TMPDIR": str(logs)}
        command = [*(() if ranks is None else ("mpirun", "-np", ranks)), self.binary, *arguments]
        if wrappers:
            launches = [(":", "-np", 1, *wrapper, self.binary, *arguments) for wrapper in wrappers]
            words = [word for launch in launches for word in launch]
            command = words[3:] if ranks is None else ["mpirun", *words[1:]]
        if device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        elif REAL_GPUS:
            if simulator or gpus is not None:
                pytest.skip("needs simulated GPUs")
            if (ranks or 1) > count_real_gpus():
                pytest.skip(f"needs {ranks or 1} GPUs")
        else:
            environment.pop("CUDA_VISIBLE_DEVICES", None)
            options = ["--gpus", (ranks or 1) if gpus is None else gpus, *simulator]
            command = [*self.gpusim, *options, "--", *command]
        self._jobs.append(Job([str(word) for word in command], self.folder, environment | dict(env or {}), logs))
        return self._jobs[-1]

    def run(self, *arguments: object, timeout: float = TIMEOUT, **options) -> Result:
        """`start`, and wait for the end."""
        return self.start(*arguments, **options).wait(timeout)

    def train(self, config: Path, *settings: str, **options) -> Result:
        """Train with settings such as "train.epochs=2", insisting on the device, and assert success."""
        if options.get("device"):
            settings = (f"runtime.device={options['device']}", *settings)
        return self.run(config, *(f"--set={setting}" for setting in settings), **options).succeeded()

    def evaluate(self, config: Path | str, *arguments: object, **options) -> dict:
        """The one record that `evaluate` prints."""
        (line,) = self.run("evaluate", config, *arguments, **options).succeeded().stdout.splitlines()
        return json.loads(line)

    def predict(self, config: Path | str, inputs: str, *arguments: object, **options) -> np.ndarray:
        """The predictions, by way of predicted.h5."""
        self.run("predict", config, "--output=predicted.h5", *arguments, "--input", inputs, **options).succeeded()
        return read_dataset(self.folder / "predicted.h5")

    def end_jobs(self) -> None:
        for job in self._jobs:
            job.end()
