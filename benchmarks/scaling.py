#!/usr/bin/env python3
"""How the costs of starting, resuming and saving grow with the number of layers and with `output.keep`.

Each command is timed whole, on a model so thin that its steps take almost no time. Doubling the layers should at most
double every figure, and `output.keep` should not change the time of a save.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

CONFIG = """
[data]
train = train.h5
[train]
batch = 4
epochs = 1000000
precision = fp32
[optimizer]
lr = 0.001
momentum = 0.9
[runtime]
device = cpu
threads = 1
[layers]
"""
EXTRA_SAVES = 3


def write_config(folder: Path, layers: int) -> Path:
    with h5py.File(folder / "train.h5", "w") as file:
        file["x"], file["y"] = np.random.default_rng(0).random((4, 2), np.float32), np.arange(4) % 2
    config = folder / "config.ini"
    config.write_text(CONFIG + "".join(f"fc{layer} = linear 2\n" for layer in range(layers)))
    return config


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def train_seconds(program: str, config: Path, output: str, steps: int, *settings: str) -> float:
    settings += (f"output.dir={config.parent / output}", f"train.max_steps={steps}")
    return seconds(program, config, *(f"--set={setting}" for setting in settings))


def time_layers(program: str, folder: Path, layers: int) -> str:
    config = write_config(folder, layers)
    weights, data, steps = folder / "run/model.safetensors", folder / "train.h5", 1 + EXTRA_SAVES
    start = train_seconds(program, config, "run", steps)
    saving = train_seconds(program, config, "saving", steps, "output.checkpoint_every=1")
    resume = train_seconds(program, config, "run", 2 * steps)
    init = train_seconds(program, config, "init", steps, f"model.init={weights}")
    predict = seconds(program, "predict", config, f"--weights={weights}", f"--input={data}", f"--output={folder}/y.h5")
    times = (start, resume, init, predict, (saving - start) / EXTRA_SAVES)
    return f"{layers:8}" + "".join(f"{value:12.2f}" for value in times)


def time_keep(program: str, folder: Path, keep: int, saves: int) -> str:
    """The folder is first filled with `keep` checkpoints."""
    config = write_config(folder, 1)
    settings = ("output.checkpoint_every=1", f"output.keep={keep}")
    train_seconds(program, config, "run", keep, *settings)
    one = train_seconds(program, config, "run", keep + 1, *settings)
    more = train_seconds(program, config, "run", keep + 2 + saves, *settings)
    return f"{keep:8}{(more - one) / saves * 1e3:12.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="./hpctrain")
    parser.add_argument("--layers", type=int, nargs="*", default=[2500, 5000, 10000])
    parser.add_argument("--keep", type=int, nargs="*", default=[2, 1000, 2000])
    parser.add_argument("--saves", type=int, default=300, help="how many saves to time for each value of --keep")
    arguments = parser.parse_args()
    print("  layers  new run, s   resume, s     init, s  predict, s   a save, s")
    for layers in arguments.layers:
        with tempfile.TemporaryDirectory() as name:
            print(time_layers(arguments.program, Path(name), layers), flush=True)
    print("    keep  a save, ms")
    for keep in arguments.keep:
        with tempfile.TemporaryDirectory() as name:
            print(time_keep(arguments.program, Path(name), keep, arguments.saves), flush=True)


if __name__ == "__main__":
    main()
