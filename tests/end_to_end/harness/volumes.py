"""Samples of different sizes, and a sliding window worked out with numpy."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from harness.files import write_config, write_safetensors

VOLUMES = {
    "data": {"train": "v-*.h5", "input": "raw", "target": "label"},
    "layers": {"head": "conv 3 padding=1"},
    "train": {"precision": "fp32", "batch": 4},
    "output": {"dir": "out", "log_every": 1},
}


def write_volume(path: Path, raw: np.ndarray, label: np.ndarray | None = None, **storage: object) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("raw", data=raw, **storage)
        if label is not None:
            file.create_dataset("label", data=label, **(storage if label.ndim == raw.ndim else {}))


def write_job(folder: Path, patch: Sequence[int], *changes: Mapping[str, Mapping[str, object]]) -> np.ndarray:
    """Write config.ini and w.safetensors, for one channel without a C axis. Return the weight."""
    weight = np.random.default_rng(0).normal(size=(3, 1, *[3] * len(patch))).astype(np.float32) / 3
    write_safetensors(folder / "w.safetensors", {"head.weight": weight, "head.bias": np.zeros(3)})
    data = {"patch": "x".join(map(str, patch)), "input_axes": "DHW"[-len(patch) :]}
    write_config(folder / "config.ini", VOLUMES, {"data": data}, *changes)
    return weight


def convolve(weight: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A padded convolution of 3 along each axis, from x without channels to C,..."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x.astype(np.float64), 1), (3,) * x.ndim)
    return np.tensordot(weight[:, 0], windows, (range(1, x.ndim + 1), range(x.ndim, 2 * x.ndim)))


def blend(weight: np.ndarray, x: np.ndarray, patch: Sequence[int], overlap: float = 0.25) -> np.ndarray:
    gaps = [max(p - n, 0) for p, n in zip(patch, x.shape, strict=True)]
    padded = np.pad(x, [(gap // 2, gap - gap // 2) for gap in gaps])
    bell, starts = np.ones(()), []
    for p, n in zip(patch, padded.shape, strict=True):
        bell = bell[..., None] * np.exp(-0.5 * ((np.arange(p) - (p - 1) / 2) / (p / 8)) ** 2)
        step = max(1, int(p * (1 - overlap)))
        starts.append([min(k * step, n - p) for k in range(math.ceil((n - p) / step) + 1)])
    bell = np.maximum(bell, 1e-3)
    sums, weights = np.zeros((len(weight), *padded.shape)), np.zeros(padded.shape)
    for corner in itertools.product(*starts):
        box = (..., *(slice(first, first + p) for first, p in zip(corner, patch, strict=True)))
        sums[box] += bell * convolve(weight, padded[box])
        weights[box] += bell
    return (sums / weights)[(..., *(slice(gap // 2, gap // 2 + n) for gap, n in zip(gaps, x.shape, strict=True)))]


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(0))
    return np.asarray(odds / odds.sum(0))
