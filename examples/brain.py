"""Cuts the MNI152 brain template in nilearn's wheel into volumes, and scores the best pair of thresholds on them.

The template (ICBM 152, 2009a) is by Fonov, Collins and colleagues of the McConnell Brain Imaging Centre, McGill.
"""

import argparse
import gzip
import itertools
import zipfile
from pathlib import Path

import h5py
import nibabel
import numpy as np
from numpy.typing import NDArray

Volume = NDArray[np.uint8]
# The template is symmetric, so a left half would be trained on with the right. These cut it from back to front.
PARTS = {
    "train-0": slice(20, 62),
    "validation-0": slice(64, 84),
    "train-1": slice(86, 146),
    "validation-1": slice(148, 166),
    "train-2": slice(168, 214),
}


def read_map(wheel: Path, name: str) -> Volume:
    with zipfile.ZipFile(wheel) as archive:
        stored = archive.read(f"nilearn/datasets/data/mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz")
    return np.asarray(nibabel.Nifti1Image.from_bytes(gzip.decompress(stored)).dataobj.get_unscaled(), np.uint8)


def count_levels(raw: Volume, label: Volume) -> NDArray[np.intp]:
    """How many voxels of each class have each grey level."""
    return np.array([np.bincount(raw[label == number], minlength=256) for number in range(3)])


def dice(counts: NDArray[np.intp], grey: int, white: int) -> float:
    """The mean over both tissues, where `grey` and `white` are their lowest levels."""
    bands = {1: counts[:, grey:white], 2: counts[:, white:]}
    return float(
        np.mean([2 * band[number].sum() / (band.sum() + counts[number].sum()) for number, band in bands.items()])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    raw, grey, white = (read_map(given.wheel, name) for name in ("t1", "gm", "wm"))
    label = np.argmax([255 - grey.astype(int) - white, grey, white], axis=0).astype(np.uint8)
    given.folder.mkdir(parents=True, exist_ok=True)
    counts = {split: np.zeros((3, 256), np.intp) for split in ("train", "validation")}
    for name, part in PARTS.items():
        with h5py.File(given.folder / f"{name}.h5", "w") as file:
            for dataset, values in {"raw": raw, "label": label}.items():
                file.create_dataset(dataset, data=values[:, part], compression="gzip")
        counts[name.split("-")[0]] += count_levels(raw[:, part], label[:, part])
    best = max(itertools.combinations(range(256), 2), key=lambda levels: dice(counts["train"], *levels))
    held_out = dice(counts["validation"], *best)
    print(f"the best thresholds on the training parts, {best}, give a held-out dice of {held_out:.4f}")


if __name__ == "__main__":
    main()
