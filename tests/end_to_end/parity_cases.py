"""The inputs of the cases in parity/.

A case is a configuration with a [case] section: the shapes of an input and of the model's output, and the sample
counts of the shards. Beside it lie PyTorch's metrics and final tensors, which reference/regenerate.py writes.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from configparser import ConfigParser
from pathlib import Path

import numpy as np

from harness.files import write_config, write_safetensors, write_shards

FOLDER = Path(__file__).parent / "parity"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ini"))
SPATIAL_AXES = ("", "W", "HW", "DHW")


def uniform(key: str, shape: Sequence[int], low: float, high: float) -> np.ndarray:
    """Random float32 numbers that depend on the key alone, unlike those of NumPy's generators."""
    bits = np.frombuffer(hashlib.shake_128(key.encode()).digest(4 * math.prod(shape)), "<u4")
    return (low + (high - low) * (bits / 2.0**32)).astype(np.float32).reshape(shape)


def initial_tensors(case: str, shapes: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
    """Norm layers do not start at 0 and 1, which would hide a tensor left unread."""
    tensors = {}
    for name, shape in shapes.items():
        if len(shape) > 1:
            high = math.prod(shape[1:]) ** -0.5
            low = -high
        else:
            low, high = (1, 1.5) if name.endswith((".weight", ".running_var")) else (-0.2, 0.3)
        tensors[name] = uniform(f"{case} {name}", shape, low, high)
    return tensors


def read_case(case: str) -> dict[str, dict[str, str]]:
    parser = ConfigParser(interpolation=None)
    parser.read_string((FOLDER / f"{case}.ini").read_text())
    return {name: dict(parser[name]) for name in parser.sections()}


def make_targets(key: str, train: Mapping[str, object], count: int, output: Sequence[int]) -> tuple[np.ndarray, str]:
    """Targets for the loss of a [train] section, and their axes."""
    classes, *positions = output
    loss = train.get("loss", "cross_entropy")
    if loss not in ("cross_entropy", "dice"):
        low, high = (0, 1) if loss == "bce" else (-3, 3)
        return uniform(key, (count, *output), low, high), "NC" + SPATIAL_AXES[len(positions)]
    shares = uniform(key, (count, *positions), 0, 1).astype(np.float64)
    labels = (shares * shares * classes).astype(np.int64)  # Unequal classes give the model something to learn.
    if "ignore_index" in train:
        labels[uniform(f"{key} ignored", labels.shape, 0, 1) < 0.2] = int(train["ignore_index"])
    return labels, "N" + SPATIAL_AXES[len(positions)]


def write_inputs(case: str, folder: Path, sections: Mapping[str, Mapping[str, object]] | None = None) -> Path:
    """Write the shards and a configuration that starts from init.safetensors, trains into out/ and logs each step.

    With `sections` the case is not a stored one, and its name only seeds the data.
    """
    sections = dict(sections or read_case(case))
    recipe = {key: [int(word) for word in value.split(",")] for key, value in sections.pop("case").items()}
    for split in ("train", "validation"):
        count = sum(recipe[split])
        x = uniform(f"{case} {split} x", (count, *recipe["shape"]), 0, 4)
        y, target_axes = make_targets(f"{case} {split} y", sections["train"], count, recipe["output"])
        write_shards(folder / split, x, y, recipe[split], ("NC" + SPATIAL_AXES[x.ndim - 2], target_axes))
    fixed = {
        "data": {"train": "train-*.h5", "validation": "validation-*.h5", "shuffle": "none"},
        "model": {"init": "init.safetensors"},
        "output": {"dir": "out", "log_every": 1},
    }
    return write_config(folder / "config.ini", sections, fixed)


def write_initial_tensors(case: str, folder: Path, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    tensors = initial_tensors(case, {name: tensor.shape for name, tensor in like.items()})
    write_safetensors(folder / "init.safetensors", tensors)
    return tensors
