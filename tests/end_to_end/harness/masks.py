"""A small job with a class at each position, whose model is simple enough to work out with numpy."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.files import read_safetensors, write_config, write_shards

IGNORED = 255
MASKS = {
    "data": {"train": "train-*.h5", "validation": "validation-*.h5", "input_axes": "NCHW"},
    "layers": {"head": "conv 4 kernel=1"},
    "train": {"epochs": 3, "batch": 3, "precision": "fp32", "ignore_index": IGNORED},
    "optimizer": {"lr": 0.5},
    "output": {"dir": "out"},
}


def mask_samples(count: int, seed: int, size: tuple[int, int] = (3, 5)) -> tuple[np.ndarray, np.ndarray]:
    """The class is the largest of three channels, or ignored. The model's fourth class never occurs."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3, *size)).astype(np.float32)
    return x, np.where(random.random((count, *size)) < 0.2, IGNORED, x.argmax(1)).astype(np.uint8)


def write_masks(folder: Path, *changes: Mapping[str, Mapping[str, object]]) -> Path:
    """Write 6 training samples, and 53 for validation, which is several rounds. Return their configuration."""
    write_shards(folder / "train", *mask_samples(6, 0))
    write_shards(folder / "validation", *mask_samples(53, 1), counts=(30, 23))
    return write_config(folder / "config.ini", MASKS, *changes)


def mask_logits(weights: Path, x: np.ndarray) -> np.ndarray:
    tensors = read_safetensors(weights)
    return np.einsum("oc,nchw->nohw", tensors["head.weight"][..., 0, 0], x) + tensors["head.bias"][:, None, None]
