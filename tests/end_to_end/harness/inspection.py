"""Small files for `hpctrain inspect`, and ways to read and train the section that it proposes."""

import re

import h5py
import numpy as np

from harness.files import read_metrics

RANDOM = np.random.default_rng(0)
X = (RANDOM.integers(0, 80, (12, 3, 6, 8)) * np.array([1, 2, 3]).reshape(3, 1, 1)).astype(np.uint8)
Y = np.arange(12) % 5 % 3
MASKS = RANDOM.integers(0, 2, (12, 6, 8)).astype(bool)
MLP = "[model]\nname = mlp\n"
CONV = "[layers]\nconv = conv 2 kernel=1\n"


def save(path, datasets, attributes=None, options=None, **file_options):
    """`options` are for the first dataset, and `attributes` for all."""
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w", **file_options) as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **options or {}).attrs.update(attributes or {})
            options = None


def section_of(result):
    return result.stdout[result.stdout.index("\n[data]\n") :]


def keys_of(result):
    return dict(re.findall(r"^(\w+) = (.*)", section_of(result), re.MULTILINE))


def numbers(text):
    return [float(word) for word in text.split(", ")]


def train_pasted(hpctrain, result, model=MLP):
    """From another folder. Gives the log."""
    config = hpctrain.folder / "elsewhere/config.ini"
    config.parent.mkdir()
    config.write_text(f"{section_of(result)}{model}[train]\nbatch = 6\n[output]\ndir = out\n")
    log = hpctrain.train(config).stdout
    assert 0 < read_metrics(config.parent / "out", "step")[-1]["loss"] < 5
    return log
