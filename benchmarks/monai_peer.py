"""Time MONAI's sliding window on a volume in memory, and print a line of JSON. volumes.py starts it."""

import argparse
import json
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from monai.inferers import sliding_window_inference
from safetensors.numpy import load_file

from reference.network import Network
from reference.settings import Settings


def tile_seconds(network: Network, tile: torch.Tensor) -> float:
    network(tile)
    begun = time.perf_counter()
    network(tile)
    return time.perf_counter() - begun


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("layers", "weights", "volume", "predictions"):
        parser.add_argument(name, type=Path)
    parser.add_argument("side", type=int)
    given = parser.parse_args()
    patch = (given.side,) * 3
    network = Network(Settings(given.layers)["layers"], (1, *patch)).load(load_file(given.weights)).eval()
    with h5py.File(given.volume) as file:
        volume = torch.from_numpy(file["raw"][...])[None, None]
    with torch.inference_mode():
        # The faster layout of the two is timed.
        layouts = (torch.contiguous_format, torch.channels_last_3d)
        tile = torch.zeros(1, 1, *patch)
        network.to(memory_format=min(layouts, key=lambda layout: tile_seconds(network.to(memory_format=layout), tile)))
        begun = time.perf_counter()
        output = sliding_window_inference(volume, patch, 1, network, overlap=0.25, mode="gaussian")
        seconds = time.perf_counter() - begun
    with h5py.File(given.predictions) as file:
        difference = np.abs(file["predictions"][...] - output.numpy()).max()
    print(json.dumps({"seconds": seconds, "difference": float(difference)}))


if __name__ == "__main__":
    main()
