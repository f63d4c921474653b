#!/usr/bin/env python3
"""Measure patches and tiles on one core, in alternating runs: beside h5py, beside MONAI, and for peak memory.

`tiles` needs a Python with torch, safetensors and monai. `memory` writes 20 GiB in the temporary folder.
"""

import argparse
import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import h5py
import numpy as np

from runs import KEEP_MEMORY, ROOT, run

DATA = "[data]\ntrain = v-*.h5\ninput = raw\ntarget = label\ninput_axes = DHW\npatch = {0}x{0}x{0}\n"
ONE_CORE = "[train]\nprecision = fp32\nbatch = 4\n[runtime]\ndevice = cpu\nthreads = 1\n[output]\ndir = out\n"
CLASSES = 4
# A process inherits the peak memory of its parent, so a small one must stand between this script and the program.
PRINT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass(frozen=True)
class Bench:
    build: Path
    folder: Path
    rounds: int
    side: int  # of a patch; the volumes are multiples of it

    def write(
        self, name: str, patches: Sequence[float], chunks: tuple[int, ...] | bool = True, kind: str = "f4"
    ) -> Path:
        """Smooth noise with labels, in gzip chunks. It repeats along D, so that a long volume is quickly made."""
        shape = tuple(int(count * self.side) for count in patches)
        layer = np.random.default_rng(0).standard_normal((self.side, *shape[1:]), np.float32).cumsum(axis=-1)
        with h5py.File(self.folder / name, "w") as file:
            for dataset, values in {
                "raw": (4 * layer + 128).clip(0, 255).astype(kind),
                "label": (layer // 8 % CLASSES).astype(np.uint8),
            }.items():
                stored = file.create_dataset(dataset, shape, values.dtype, chunks=chunks, compression="gzip")
                for first in range(0, shape[0], self.side):
                    stored[first : first + self.side] = values[: shape[0] - first]
        return self.folder / name

    def train_briefly(self, model: str) -> Path:
        self.write("v-0.h5", (1, 1, 1))
        config = self.folder / "config.ini"
        config.write_text(DATA.format(self.side) + model + ONE_CORE)
        run(self.build / "hpctrain", config, "--fresh")
        return config

    def predict(self, config: Path, volume: Path, *wrapper: object) -> str:
        output = self.folder / "p.h5"
        return run(*wrapper, self.build / "hpctrain", "predict", config, "--input", volume, "--output", output)[0]


def spread(ratios: Sequence[float]) -> str:
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def h5py_rate(files: Sequence[Path], side: int, count: int) -> float:
    """Patches of inputs and labels for each second of CPU time, from files that stay open."""
    random = np.random.default_rng(0)
    opened = [h5py.File(path) for path in files]
    pairs = [(file["raw"], file["label"]) for file in opened]
    begun = time.process_time()
    for number in range(count):
        pair = pairs[number % len(pairs)]
        box = tuple(slice(first := random.integers(size - side + 1), first + side) for size in pair[0].shape)
        pair[0][box].astype(np.float32, copy=False)
        pair[1][box].astype(np.int32)
    rate = count / (time.process_time() - begun)
    for file in opened:
        file.close()
    return rate


def patches(bench: Bench) -> None:
    config = bench.folder / "patches.ini"
    # As in training, the two files of the last case are decoded once and held. That is not timed.
    chunkings: list[tuple[int, ...] | bool] = [True, (bench.side,) * 3]
    large = itertools.product(("uint8", "int16", "float32"), chunkings, [20])
    for kind, chunks, count in (*large, ("float32", True, 2)):
        for path in bench.folder.glob("v-*.h5"):
            path.unlink()
        first = bench.write("v-0.h5", (5, 5, 5), chunks, kind)
        files = [first, *(Path(shutil.copy(first, bench.folder / f"v-{index}.h5")) for index in range(1, count))]
        model = "[model]\nname = unet\n"
        config.write_text(f"{DATA.format(bench.side)}patches = {160 // count}\n{model}{ONE_CORE}")
        name = "h5py's choice" if chunks is True else "a patch's size"
        rates = []
        for _ in range(bench.rounds):
            report = json.loads(run(bench.build / "benchmarks/reading_benchmark", "--benchmark_format=json", config)[0])
            rates.append((160 / report["benchmarks"][0]["cpu_seconds"], h5py_rate(files, bench.side, 160)))
        ours, theirs = np.median(rates, axis=0)
        ratios = spread([one / other for one, other in rates])
        case = f"{count} files of {kind} in chunks of {name}"
        print(f"patches, {case}: {ours:.0f} a second, h5py {theirs:.0f}, ratio {ratios}", flush=True)


def tiles(bench: Bench) -> None:
    config = bench.train_briefly(f"[model]\nname = unet\nwidth = 16\ndepth = 3\noutputs = {CLASSES}\n")
    volume = bench.write("scan.h5", (2.5, 2.5, 2.5))
    layers = bench.folder / "peer.ini"
    layers.write_text(run(bench.build / "hpctrain", "model", config)[0])
    environment = ("env", f"PYTHONPATH={ROOT}/tests/end_to_end", *KEEP_MEMORY)
    peer = (sys.executable, ROOT / "benchmarks/monai_peer.py", layers, bench.folder / "out/model.safetensors", volume)
    times = []
    for _ in range(bench.rounds):
        begun = time.monotonic()
        bench.predict(config, volume)
        seconds = time.monotonic() - begun
        report = json.loads(run(*environment, *peer, bench.folder / "p.h5", bench.side)[0])
        times.append((seconds, report["seconds"]))
    ours, theirs = np.median(times, axis=0)
    ratios = spread([second / first for first, second in times])
    print(f"tiles: {ours:.1f} s, MONAI {theirs:.1f} s, ratio {ratios}; they differ by {report['difference']:.1e}")


def memory(bench: Bench) -> None:
    config = bench.train_briefly(f"[layers]\nconv = conv 8 padding=1\nact = relu\nhead = conv {CLASSES} kernel=1\n")
    block = bench.write("block.h5", (8, 8, 8), (bench.side,) * 3)
    for times in (1, 10):
        peak = int(bench.predict(config, lengthened(block, times), sys.executable, "-c", PRINT_PEAK).split()[-1])
        size = (bench.folder / "p.h5").stat().st_size
        print(f"memory: {peak / 2**20:.0f} MiB for {size / 2**30:.1f} GiB of output", flush=True)
        (bench.folder / "p.h5").unlink()


def lengthened(block: Path, times: int) -> Path:
    """Repeats a volume along D, by copying its chunks as they are stored."""
    path = block.with_name(f"long-{times}.h5")
    with h5py.File(block) as source, h5py.File(path, "w") as file:
        raw = source["raw"]
        long = file.create_dataset(
            "raw", (times * len(raw), *raw.shape[1:]), raw.dtype, chunks=raw.chunks, compression="gzip"
        )
        for box in raw.iter_chunks():
            d, h, w = (part.start for part in box)
            stored = raw.id.read_direct_chunk((d, h, w))[1]
            for turn in range(times):
                long.id.write_direct_chunk((d + turn * len(raw), h, w), stored)
    return path


def main() -> None:
    parts: dict[str, Callable[[Bench], None]] = {"patches": patches, "tiles": tiles, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with tests, such as build/test")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", type=int, default=64, help="of a patch")
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in given.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Bench(given.build.absolute(), Path(folder), given.rounds, given.side))


if __name__ == "__main__":
    main()
