"""A small job that uses every part of training and takes a moment."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.files import read_safetensors, write_config, write_shards

TOY = {
    "data": {"train": "train-*.h5", "validation": "validation-*.h5", "scale": 0.004},
    "layers": {"conv": "conv 4 bias=false", "norm": "batchnorm", "act": "relu", "pool": "maxpool", "fc": "linear 3"},
    "train": {"epochs": 2, "batch": 16, "micro_batch": 2, "precision": "fp32"},
    "optimizer": {"lr": 0.05, "momentum": 0.9},
    "output": {"dir": "out", "log_every": 1},
}


def toy_samples(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy 6x6 images whose class is the row that is bright."""
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 128, (count, 6, 6), np.uint8), random.integers(0, 3, count)
    x[np.arange(count), 2 * y] += 127
    return x, y


def write_toy(folder: Path, *changes: Mapping[str, Mapping[str, object]]) -> Path:
    """Write 75 training and 21 validation samples, so five steps an epoch, and return their configuration."""
    write_shards(folder / "train", *toy_samples(75, 0), counts=(40, 0, 35))
    write_shards(folder / "validation", *toy_samples(21, 1))
    return write_config(folder / "config.ini", TOY, *changes)


def assert_same_model(first: Path, second: Path) -> None:
    """Up to rounding."""
    ours, theirs = read_safetensors(first), read_safetensors(second)
    assert ours.keys() == theirs.keys()
    for name, tensor in ours.items():
        np.testing.assert_allclose(tensor, theirs[name], rtol=1e-4, atol=1e-5, err_msg=name)
