"""Writes FOLDER/train.h5 and FOLDER/validation.h5, shaped like Fashion-MNIST: ten patterns under heavy noise."""

import argparse
from pathlib import Path

import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    random = np.random.default_rng(0)
    patterns = random.integers(0, 32, (10, 28, 28), dtype=np.uint8)
    for name, count in ("train", 60000), ("validation", 10000):
        labels = random.integers(0, 10, count, dtype=np.uint8)
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["x"] = patterns[labels] + random.integers(0, 128, (count, 28, 28), dtype=np.uint8)
            file["y"] = labels


if __name__ == "__main__":
    main()
