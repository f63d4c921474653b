"""What the generators of synthetic data share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Sampler = Callable[[np.random.Generator], tuple[Array, Array]]


def write_splits(sampler: Sampler, axes: str, train: int, validation: int) -> tuple[Array, Array]:
    """Writes train.h5 and validation.h5 into the folder on the command line, and returns their targets."""
    parser = argparse.ArgumentParser(description="Writes FOLDER/train.h5 and FOLDER/validation.h5.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)

    def write(name: str, count: int) -> Array:
        inputs, targets = map(np.stack, zip(*(sampler(random) for _ in range(count)), strict=True))
        partial = folder / f"{name}.partial"
        with h5py.File(partial, "w") as file:
            file["x"], file["y"] = inputs, targets
            file["x"].attrs["axes"] = axes
        partial.replace(folder / f"{name}.h5")
        return np.asarray(targets)

    return write("train", train), write("validation", validation)
