"""Reading a tidy configuration, and the data that it names."""

import glob
import re
from configparser import ConfigParser
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor


class Settings(ConfigParser):
    def __init__(self, path: Path) -> None:
        super().__init__(delimiters="=", inline_comment_prefixes=("#", ";"), interpolation=None)
        self.optionxform = str
        self.folder = path.resolve().parent
        self.read_string(path.read_text())
        for section in ("data", "model", "train", "optimizer", "runtime", "output"):
            if section not in self:
                self.add_section(section)

    def numbers(self, section: str, key: str, default: str = "") -> list[float]:
        return [float(word) for word in self[section].get(key, default).split(",") if word.strip()]

    def has_class_targets(self) -> bool:
        return self["train"].get("loss", "cross_entropy") in ("cross_entropy", "dice")


def read_dataset(pattern: Path, dataset: str) -> Tensor:
    files = sorted(glob.glob(str(pattern)), key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))
    parts = []
    for name in files:
        with h5py.File(name) as file:
            parts.append(file[dataset][...])
    return torch.from_numpy(np.concatenate(parts).astype(np.float64))


def read_split(settings: Settings, split: str) -> tuple[Tensor, Tensor]:
    """Transformed inputs and targets, from datasets x and y that are laid out as PyTorch wants them."""
    data = settings["data"]
    x, y = (read_dataset(settings.folder / data[split], dataset) for dataset in "xy")
    if "channels" in data:
        x = x[:, [int(channel) for channel in settings.numbers("data", "channels")]]
    x = x * data.getfloat("scale", 1)
    if data.get("transform") == "log1p":
        x = x.log1p()
    mean, std = (
        x.new_tensor(settings.numbers("data", key, default)).view(-1, *[1] * (x.dim() - 2))
        for key, default in (("mean", "0"), ("std", "1"))
    )
    return (x - mean) / std, y.long() if settings.has_class_targets() else y
