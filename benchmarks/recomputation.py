#!/usr/bin/env python3
"""What `train.recompute` saves and costs on the default 3-D U-Net, in alternating runs."""

import argparse
import json
import re
import tempfile
from pathlib import Path
from statistics import median

import h5py
import numpy as np

from runs import run

CONFIG = """
[data]
train = train.h5
[model]
name = unet
outputs = 2
[train]
batch = 1
epochs = 4
[optimizer]
lr = 0.001
[runtime]
device = cpu
[output]
log_every = 1
"""


def step_seconds(program: str, config: Path, setting: str) -> float:
    """The first step is not counted."""
    with tempfile.TemporaryDirectory(dir=config.parent) as output:
        run(program, config, setting, f"--set=output.dir={output}")
        records = map(json.loads, Path(output, "metrics.jsonl").read_text().splitlines())
        ends = [float(record["seconds"]) for record in records if record["event"] == "step"]
    return (ends[-1] - ends[0]) / (len(ends) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="./hpctrain")
    parser.add_argument("--size", type=int, default=64, help="the length of each of the volume's axes")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    settings = [f"--set=train.recompute={choice}" for choice in ("false", "true")]
    with tempfile.TemporaryDirectory() as name:
        config = Path(name, "config.ini")
        config.write_text(CONFIG)
        volume = np.random.default_rng(0).random((1, 1, *[given.size] * 3), np.float32)
        with h5py.File(Path(name, "train.h5"), "w") as file:
            file["x"], file["y"] = volume, (volume[:, 0] > 0.5).astype(np.uint8)
        plans = [run(given.program, "model", config, "--plan", setting)[0] for setting in settings]
        rounds = [[step_seconds(given.program, config, setting) for setting in settings] for _ in range(given.rounds)]
    kept, recomputed = (int(re.findall(r"training: .* arena of (\d+)", plan)[0]) for plan in plans)
    ratios = [second / first for first, second in rounds]
    print(f"activations: {recomputed / kept:.3f} of {kept / 2**20:.0f} MiB")
    print(f"time of a step: {median(ratios):.2f} times as long, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
