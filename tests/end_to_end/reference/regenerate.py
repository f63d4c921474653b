"""Train each parity case with PyTorch in float64, and store the results beside the case.

It needs torch and h5py. From tests/end_to_end: python -m reference.regenerate [CASE...]
"""

import json
import sys
import tempfile
from pathlib import Path

import torch

import parity_cases
from harness.files import write_safetensors
from reference.network import Network
from reference.settings import Settings, read_split
from reference.train import train


def regenerate(case: str, folder: Path) -> None:
    settings = Settings(parity_cases.write_inputs(case, folder))
    x, _ = read_split(settings, "train")
    like = Network(settings["layers"], x.shape[1:]).tensors()
    parity_cases.write_initial_tensors(case, folder, {name: tensor.numpy() for name, tensor in like.items()})
    tensors, records = train(settings, torch.float64)
    stem = parity_cases.FOLDER / case
    write_safetensors(stem.with_suffix(".safetensors"), {name: tensor.numpy() for name, tensor in tensors.items()})
    stem.with_suffix(".jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


if __name__ == "__main__":
    for name in sys.argv[1:] or parity_cases.NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            regenerate(name, Path(scratch))
