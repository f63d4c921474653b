#!/usr/bin/env python3
"""How long a checkpoint holds training up, beside the time that copying the state once takes.

It trains a 96 MiB state on one thread, so it needs a second, idle CPU for the thread that saves.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

WIDTH, HIDDEN = 3072, 4096
EVERY, SAVES = 20, 6
# The copy delays the step after a save, and the next two hand it on.
STEPS_AFFECTED = 3
CONFIG = f"""
[data]
train = train.h5
[layers]
fc1 = linear {HIDDEN}
act = relu
fc2 = linear 2
[train]
batch = 64
epochs = {EVERY * (SAVES + 1)}
precision = fp32
[optimizer]
lr = 0.001
momentum = 0.9
[runtime]
device = cpu
threads = 1
[output]
log_every = 1
checkpoint_every = {EVERY}
"""


def copy_seconds(state_bytes: int) -> float:
    source, target = np.ones((2, state_bytes), np.uint8)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        np.copyto(target, source)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def hold_up_seconds(program: str, folder: Path) -> float:
    """The median, over the saves, of how much longer the steps after one take than the steps before it."""
    subprocess.run([program, folder / "config.ini", "--fresh"], check=True, stdout=subprocess.DEVNULL)
    records = map(json.loads, (folder / "runs/config/metrics.jsonl").read_text().splitlines())
    ended = {record["step"]: float(record["seconds"]) for record in records if record["event"] == "step"}
    return statistics.median(
        ended[step + STEPS_AFFECTED] - 2 * ended[step] + ended[step - STEPS_AFFECTED]
        for step in range(EVERY, EVERY * SAVES + 1, EVERY)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="./hpctrain")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.ini").write_text(CONFIG)
        with h5py.File(folder / "train.h5", "w") as file:
            file["x"], file["y"] = np.random.default_rng(0).random((64, WIDTH), np.float32), np.arange(64) % 2
        for _ in range(arguments.rounds):
            held, copy = hold_up_seconds(arguments.program, folder), copy_seconds(2 * 4 * WIDTH * HIDDEN)
            print(f"a save holds training up for {held * 1e3:.1f} ms; one copy takes {copy * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
