"""What the comparisons train, always on noise. workloads.hpp has the built-in models for the C++ benchmarks."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import h5py
import numpy as np

WARM_UP_STEPS = 3
SGD = "lr = 0.001\nmomentum = 0.9\nweight_decay = 5e-4"
ADAMW = "name = adamw\nlr = 1e-4"

CONFIG = """
[data]
train = train.h5
shuffle = full
{workload.data_settings}
{model}
[train]
batch = {workload.batch}
epochs = {workload.steps}
max_steps = {workload.steps}
loss = {workload.loss}
[optimizer]
{workload.optimizer}
[output]
log_every = 1
"""


@dataclass(frozen=True)
class Workload:
    """The built-in model of that name, unless it has `layers` or is exported from peer_models.py."""

    name: str
    shape: tuple[int, ...]
    outputs: int
    samples: int
    batch: int
    steps: int
    loss: str = "cross_entropy"
    stored: str = "float32"
    data_settings: str = ""
    model_settings: str = ""
    optimizer: str = SGD
    labels_positions: bool = False
    layers: str = ""
    is_exported: bool = False

    @property
    def is_built_in(self) -> bool:
        return not self.layers and not self.is_exported

    def tiny(self) -> "Workload":
        """With the same layers, but so narrow and on so little data that the GPU simulator can run it."""
        options = {
            "resnet18": "width = 8",
            "resnet50": "width = 8\nstem = 7x7",
            "cosmoflow": "width = 2\ndepth = 5",
            "unet": "width = 2\nnorm = instance",
            "vit": "width = 8\npatch = 16",
        }
        shape = (self.shape[0], *(min(size, 32) for size in self.shape[1:])) if self.is_built_in else self.shape
        settings = options.get(self.name, "")
        return replace(self, shape=shape, samples=2, batch=2, steps=WARM_UP_STEPS + 1, model_settings=settings)

    def write(self, folder: Path) -> Path:
        """Write its data and its configuration, and return the latter."""
        random = np.random.default_rng(0)
        axes = "DHW"[4 - len(self.shape) :]
        with h5py.File(folder / "train.h5", "w") as file:
            x = file.create_dataset("x", (self.samples, *self.shape), self.stored)
            # A sample at a time, as a child's peak memory includes what its parent had.
            for row in range(self.samples):
                x[row] = random.random(self.shape, np.float32) * (4 if self.stored == "float32" else 256)
            x.attrs["axes"] = "NC" + axes
            if self.loss == "mse":
                file["y"] = random.uniform(-1, 1, (self.samples, self.outputs)).astype(np.float32)
            elif self.labels_positions:
                file["y"] = random.integers(0, self.outputs, (self.samples, *self.shape[1:]), np.uint8)
            else:
                file["y"] = random.integers(0, self.outputs, self.samples)
            file["y"].attrs["axes"] = "N" + axes if self.labels_positions else "NC"[: file["y"].ndim]
        model = f"[model]\nname = {self.name}\noutputs = {self.outputs}\n{self.model_settings}"
        if not self.is_built_in:
            model = "[model]\nfile = model.pt2" if self.is_exported else f"[layers]\n{self.layers}"
        config = folder / "config.ini"
        config.write_text(CONFIG.format(workload=self, model=model))
        return config


def random_unet(rank: int, seed: int) -> Workload:
    """A U-Net whose sizes nobody has tuned for."""
    draw = Random(10 * seed + rank)
    depth, width = draw.choice([2, 3]), draw.choice([12, 20, 24, 28, 36, 48] if rank == 2 else [8, 12, 20, 24])
    sides = [8 * draw.randint(*((7, 13) if rank == 2 else (2, 5))) for _ in range(rank)]
    norm = draw.choice(["groupnorm 4", "batchnorm", "instancenorm"])
    activation, outputs = draw.choice(["relu", "leaky_relu", "silu"]), draw.randint(2, 5)
    kernels = [draw.choice([3, 5] if rank == 2 else [3, 3, 3, 5]), 3]
    layers = {}

    def add_block(name: str, level: int) -> None:
        for part, kernel in enumerate(kernels):
            layers[f"{name}.conv{part}"] = f"conv {width << level} kernel={kernel} padding={kernel // 2}"
            layers[f"{name}.norm{part}"] = norm
            layers[f"{name}.act{part}"] = activation

    for level in range(depth):
        add_block(f"down{level}", level)
        layers[f"down{level}.pool"] = "maxpool"
    add_block("bottom", depth)
    for level in reversed(range(depth)):
        layers[f"up{level}.deconv"] = f"deconv {width << level} kernel=2 stride=2"
        layers[f"up{level}.join"] = f"concat from=down{level}.act1,up{level}.deconv"
        add_block(f"up{level}", level)
    layers["head"] = f"conv {outputs} kernel=1"
    text = "\n".join(f"{name} = {line}" for name, line in layers.items())
    shape, batch = (draw.randint(1, 4), *sides), draw.choice([3, 4, 6]) if rank == 2 else 2
    return Workload(f"unet{rank}d-{seed}", shape, outputs, 4 * batch, batch, 8, labels_positions=True, layers=text)


ON_CPU = (
    Workload("convnet", (1, 28, 28), 10, samples=8192, batch=128, steps=200),
    Workload("resnet18", (3, 32, 32), 10, samples=1024, batch=64, steps=11),
    Workload("cosmoflow", (4, 64, 64, 64), 4, samples=32, batch=4, steps=13, loss="mse"),
    Workload("vit", (3, 64, 64), 10, 64, 16, 9, optimizer=ADAMW, is_exported=True),
    Workload("convnext", (3, 64, 64), 10, 128, 32, 9, optimizer=ADAMW, is_exported=True),
    Workload("segresnet", (1, 32, 32, 32), 3, 8, 2, 9, optimizer=ADAMW, labels_positions=True, is_exported=True),
    *(random_unet(rank, seed) for rank in (2, 3) for seed in (1, 2)),
)
SCALED = "scale = 0.004"
ON_GPU = (
    Workload("resnet50", (3, 224, 224), 1000, 1024, 256, 40, stored="uint8", data_settings=SCALED),
    Workload("cosmoflow", (4, 128, 128, 128), 4, 16, 4, 100, "mse", "int16", data_settings="transform = log1p"),
    Workload("unet", (1, 128, 128, 128), 3, 8, 2, 30, "cross_entropy", "int16", SCALED, "norm = instance", SGD, True),
    Workload("vit", (3, 224, 224), 1000, 1024, 256, 30, "cross_entropy", "uint8", SCALED, "width = 768", ADAMW),
)


def find_workload(name: str, on_gpu: bool) -> Workload | None:
    if drawn := re.fullmatch(r"unet([23])d-(\d+)", name):
        return random_unet(int(drawn[1]), int(drawn[2]))
    return next((workload for workload in (ON_GPU if on_gpu else ON_CPU) if workload.name == name), None)
