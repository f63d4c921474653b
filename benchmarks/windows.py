#!/usr/bin/env python3
"""Measure shuffled time windows from compressed netCDF on one core, beside xarray, in alternating runs.

It needs a Python with xarray and netCDF4, and writes 4 GiB in the temporary folder.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import netCDF4
import numpy as np
import xarray

from runs import run

VARIABLES = ("t", "u", "v", "z")
GRID = (64, 128)
CONFIG = """[data]\ntrain = y-*.nc\ninput = t, u, v, z\ntarget = t, u, v, z\nhistory = 2\nlead = 1
[model]\nname = unet\n[train]\nloss = mse\nbatch = 16\n[runtime]\nthreads = 1\n"""


def write_years(folder: Path, years: int, steps: int, chunk: int) -> list[Path]:
    """Smooth noise, rounded as archives round it. Each year repeats the first, at later times."""
    files = [folder / f"y-{year}.nc" for year in range(years)]
    random = np.random.default_rng(0)
    with netCDF4.Dataset(files[0], "w") as file:
        for name, size in zip(("time", "lat", "lon"), (steps, *GRID), strict=True):
            file.createDimension(name, size)
        file.createVariable("time", "f8", "time").units = "hours since 1940-01-01"
        for name in VARIABLES:
            variable = file.createVariable(name, "f4", ("time", "lat", "lon"), zlib=True, chunksizes=(chunk, *GRID))
            variable[:] = np.round(64 * random.standard_normal((steps, *GRID), np.float32).cumsum(-1)) / 64
    for year, path in enumerate(files):
        with netCDF4.Dataset(shutil.copy(files[0], path) if year else path, "a") as file:
            file["time"][:] = year * steps + np.arange(steps)
    return files


def xarray_rate(files: list[Path], steps: int, count: int) -> float:
    """Windows for each second of CPU time, from files that stay open. None spans two files, which spares it dask."""
    random = np.random.default_rng(0)
    opened = [xarray.open_dataset(path, cache=False) for path in files]
    begun = time.process_time()
    for _ in range(count):
        first = int(random.integers(steps - 2))
        window = opened[random.integers(len(opened))].isel(time=slice(first, first + 3))
        np.stack([window[name].values for name in VARIABLES])
    rate = count / (time.process_time() - begun)
    for file in opened:
        file.close()
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with tests, such as build/test")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=730, help="in a year")
    given = parser.parse_args()

    def read(folder: Path) -> dict[str, float]:
        (folder / "c.ini").write_text(CONFIG)
        output = run(given.build / "benchmarks/reading_benchmark", "--benchmark_format=json", folder / "c.ini")[0]
        figures: dict[str, float] = json.loads(output)["benchmarks"][0]
        return figures

    for chunk in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            files = write_years(Path(name), 7, given.steps, chunk)
            rounds = [(read(Path(name)), xarray_rate(files, given.steps, 500)) for _ in range(given.rounds)]
            rates = [(ours["samples"] / ours["cpu_seconds"], theirs) for ours, theirs in rounds]
            ratios = [ours / theirs for ours, theirs in rates]
            times = rounds[0][0]["bytes_read"] / sum(path.stat().st_size for path in files)
            print(
                f"chunks of {chunk} steps: {median(rate for rate, _ in rates):.0f} windows a second, "
                f"xarray {median(rate for _, rate in rates):.0f}, "
                f"ratio {median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f}); "
                f"each chunk is read and decoded {times:.2f} times",
                flush=True,
            )
            for years in (7, 70) if chunk == 1 else ():
                write_years(Path(name), years, given.steps, chunk)
                print(f"{years} years: {read(Path(name))['peak_bytes'] / 2**20:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
