"""What the comparisons train: built-in models on noise. workloads.hpp has the same for the C++ benchmarks."""

from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

WARM_UP_STEPS = 3

CONFIG = """
[data]
train = train.h5
shuffle = full
{workload.data_settings}
[model]
name = {workload.model}
outputs = {workload.outputs}
{workload.model_settings}
[train]
batch = {workload.batch}
epochs = {workload.steps}
max_steps = {workload.steps}
loss = {workload.loss}
[optimizer]
lr = 0.001
momentum = 0.9
weight_decay = 5e-4
[output]
log_every = 1
"""


@dataclass(frozen=True)
class Workload:
    model: str
    shape: tuple[int, ...]
    outputs: int
    samples: int
    batch: int
    steps: int
    loss: str = "cross_entropy"
    stored: str = "float32"
    data_settings: str = ""
    model_settings: str = ""

    def tiny(self) -> "Workload":
        """With the same layers, but so narrow and on so little data that the GPU simulator can run it."""
        options = {"resnet18": "width = 8", "resnet50": "width = 8\nstem = 7x7", "cosmoflow": "width = 2\ndepth = 5"}
        shape = (self.shape[0], *(min(size, 32) for size in self.shape[1:]))
        settings = options.get(self.model, "")
        return replace(self, shape=shape, samples=2, batch=2, steps=WARM_UP_STEPS + 1, model_settings=settings)

    def write(self, folder: Path) -> Path:
        """Write its data and its configuration, and return the latter."""
        random = np.random.default_rng(0)
        with h5py.File(folder / "train.h5", "w") as file:
            x = file.create_dataset("x", (self.samples, *self.shape), self.stored)
            # A sample at a time, as a child's peak memory includes what its parent had.
            for row in range(self.samples):
                x[row] = random.random(self.shape, np.float32) * (4 if self.stored == "float32" else 256)
            x.attrs["axes"] = "NC" + "DHW"[4 - len(self.shape) :]
            if self.loss == "mse":
                file["y"] = random.uniform(-1, 1, (self.samples, self.outputs)).astype(np.float32)
            else:
                file["y"] = random.integers(0, self.outputs, self.samples)
            file["y"].attrs["axes"] = "NC"[: file["y"].ndim]
        config = folder / "config.ini"
        config.write_text(CONFIG.format(workload=self))
        return config


ON_CPU = (
    Workload("convnet", (1, 28, 28), 10, samples=8192, batch=128, steps=200),
    Workload("resnet18", (3, 32, 32), 10, samples=1024, batch=64, steps=11),
    Workload("cosmoflow", (4, 64, 64, 64), 4, samples=32, batch=4, steps=13, loss="mse"),
)
ON_GPU = (
    Workload("resnet50", (3, 224, 224), 1000, 1024, 256, 60, stored="uint8", data_settings="scale = 0.004"),
    Workload("cosmoflow", (4, 128, 128, 128), 4, 16, 4, 60, "mse", "int16", data_settings="transform = log1p"),
)
