#!/usr/bin/env python3
"""Measure hpctrain's reading beside h5py and memcpy, on warm files that it writes in a temporary folder.

Most rates are decoded bytes for each second of CPU time, so they are those of one core even on a busy machine.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

CONFIG = "[data]\ntrain = {}\n[model]\nname = mlp\n[train]\nbatch = {}\n"
TRIALS = 3


def write(path: Path, x: np.ndarray, **storage: object) -> Path:
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **storage)
        file["y"] = np.arange(len(x)) % 10
    return path


def fields(shape: tuple[int, ...]) -> np.ndarray:
    """Smooth along the last axis, and noisy."""
    return np.random.default_rng(0).standard_normal(shape, np.float32).cumsum(axis=-1)


def ours(program: Path, files: list[Path], batch: int, *settings: str) -> dict[str, float]:
    config = files[0].with_suffix(".ini")
    config.write_text(CONFIG.format(", ".join(map(str, files)), batch))
    report = subprocess.check_output([str(program), "--benchmark_format=json", str(config), *settings])
    result: dict[str, float] = json.loads(report)["benchmarks"][0]
    return result


def our_rate(program: Path, path: Path, batch: int, *settings: str) -> float:
    result = ours(program, [path], batch, *settings)
    return result["bytes"] / result["cpu_seconds"]


def h5py_rate(path: Path, shuffled_samples: int = 0) -> float:
    """Of whole chunks in order, into one buffer; or of so many single samples at random."""
    with h5py.File(path) as file:
        x = file["x"]
        rows = 1 if shuffled_samples else x.chunks[0]
        starts = np.random.default_rng(0).permutation(len(x))[:shuffled_samples] if shuffled_samples else None
        buffer = np.empty((rows, *x.shape[1:]), x.dtype)
        begun, count = time.process_time(), 0
        for start in range(0, len(x) - rows + 1, rows) if starts is None else starts:
            x.read_direct(buffer, np.s_[start : start + rows])
            count += buffer.nbytes
        return count / (time.process_time() - begun)


def memcpy_rate(x: np.ndarray, batch: int) -> float:
    """Of shuffled samples into as many batch buffers as the loader has."""
    buffers = np.ones((4 * batch, *x.shape[1:]), x.dtype)
    begun = time.process_time()
    for position, row in enumerate(np.random.default_rng(0).permutation(len(x))):
        buffers[position % len(buffers)] = x[row]
    return x.nbytes / (time.process_time() - begun)


def compare(name: str, mine: Callable[[], float], peer_name: str, peer: Callable[[], float]) -> None:
    best_mine, best_peer = np.max([(mine(), peer()) for _ in range(TRIALS)], axis=0)
    print(f"{name}: {best_mine / 1e6:.0f} MB/s; {peer_name} {best_peer / 1e6:.0f} MB/s; {best_mine / best_peer:.2f}x")


def measure_gzip(program: Path, name: str, path: Path) -> None:
    settings = ("data.shuffle=blocks", "data.window=16MiB", "train.epochs=3")
    compare(
        name, lambda: our_rate(program, path, 32, *settings), "h5py, whole chunks in order", lambda: h5py_rate(path)
    )
    print(f"  h5py, shuffled samples: {h5py_rate(path, 100) / 1e6:.1f} MB/s")


def measure_contiguous(program: Path, path: Path, x: np.ndarray) -> None:
    write(path, x)
    name = f"contiguous {x.dtype}, 1 MiB samples"
    compare(name, lambda: our_rate(program, path, 8, "train.epochs=8"), "memcpy", lambda: memcpy_rate(x, 8))


def measure_memory(program: Path, name: str, path: Path, copies: int, *settings: str) -> None:
    """A file that is named several times counts as several."""
    small, large = (ours(program, [path] * count, 32, *settings) for count in (copies, 10 * copies))
    print(
        f"peak memory, {name}: {small['peak_bytes'] / 2**20:.1f} MiB for {small['bytes'] / 2**20:.0f} MiB of data, "
        f"{large['peak_bytes'] / 2**20:.1f} MiB for {large['bytes'] / 2**20:.0f} MiB"
    )


def measure_threads(program: Path, name: str, path: Path, x: np.ndarray, **storage: object) -> None:
    """These rates are by the clock, since the threads share one sample."""
    write(path, x, **storage)
    settings = ("data.input_axes=NCDHW", "data.transform=log1p", f"train.epochs={2 if storage else 40}")
    counts = sorted({1, 2, min(16, len(os.sched_getaffinity(0)))})
    trials = [
        [ours(program, [path], 1, *settings, f"runtime.threads={threads}")["bytes_per_second"] for threads in counts]
        for _ in range(TRIALS)
    ]
    rates = (f"{rate / x[0].nbytes:.0f} on {count}" for count, rate in zip(counts, np.max(trials, axis=0), strict=True))
    print(f"batches of one CosmoFlow sample, {name}, samples/s by threads: {', '.join(rates)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the reading_benchmark of a build")
    program = parser.parse_args().program.resolve()
    print(f"h5py {h5py.__version__} with HDF5 {h5py.version.hdf5_version}; the best of {TRIALS}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pixels = (fields((16384, 64, 64)) * 4 + 128).clip(0, 255).astype(np.uint8)
        images = write(folder / "images.h5", pixels, chunks=(32, 64, 64), compression="gzip")
        measure_gzip(program, "gzip, uint8 64x64, 32 a chunk", images)
        floats = fields((1024, 128, 128))
        grids = write(folder / "grids.h5", floats, chunks=(8, 128, 128), compression="gzip", shuffle=True)
        measure_gzip(program, "gzip and shuffle, float32 128x128, 8 a chunk", grids)
        measure_contiguous(program, folder / "bytes.h5", np.tile(pixels.reshape(-1, 1024, 1024), (8, 1, 1)))
        measure_contiguous(program, folder / "floats.h5", np.tile(floats.reshape(-1, 512, 512), (8, 1, 1)))
        measure_memory(program, "blocks in a window of 16 MiB", images, 4, "data.shuffle=blocks", "data.window=16MiB")
        measure_memory(program, "contiguous", folder / "bytes.h5", 1)
        counts = np.random.default_rng(0).poisson(1, (8, 4, 128, 128, 128)).astype(np.int16)
        measure_threads(program, "contiguous", folder / "cubes.h5", counts)
        chunks = (1, 4, 32, 32, 32)
        measure_threads(
            program, "in gzip chunks of 32 cubed", folder / "cubes.h5", counts, chunks=chunks, compression=4
        )


if __name__ == "__main__":
    main()
