"""Chunks of blosc, lz4 and bitshuffle are read without a plugin."""

import h5py
import numpy as np
import pytest

from harness.files import read_dataset
from harness.filters import add_filtered, bitshuffle, blosc, lz4

FILTERS = {
    "blosc": lambda width: [
        blosc(width, codec, shuffle)
        for codec in ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd")
        for shuffle in range(3)
    ],
    "lz4": lambda width: [lz4(), lz4(1000), lz4(7)],
    "bitshuffle": lambda width: [
        bitshuffle(width, codec, block) for codec in ("none", "lz4", "zstd") for block in (0, 8, 264)
    ],
}
every_filter = pytest.mark.parametrize("name", FILTERS)


def pack(hpctrain, pattern):
    return hpctrain.run("pack", f"--inputs={pattern}", "--output=packed/p", "--overwrite")


@every_filter
@pytest.mark.parametrize("kind", ["u1", ">i2", "f4", "f8"])
def test_the_values_come_back_directly_and_through_hdf5(hpctrain, tmp_path, name, kind):
    """A chunk has several blocks, a shorter last one, and a number of elements that 8 does not divide."""
    filters = FILTERS[name](np.dtype(kind).itemsize)
    values = np.random.default_rng(0).integers(0, 99, (len(filters), 5, 3001)).astype(kind)
    values[:, :, 1000:2500] = 7
    layout = h5py.VirtualLayout((5 * len(filters), 3001), kind)
    for number, how in enumerate(filters):
        with h5py.File(tmp_path / f"d{number}.h5", "w") as file:
            dataset = add_filtered(file, "x", values[number], (3, 2999), how)
            layout[5 * number : 5 * number + 5] = h5py.VirtualSource(dataset)
    with h5py.File(tmp_path / "view.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    for pattern in ("d*.h5", "view.h5"):
        pack(hpctrain, pattern).succeeded()
        np.testing.assert_array_equal(read_dataset(tmp_path / "packed/p-000.h5", "x"), values.reshape(-1, 3001))


@every_filter
def test_inspect_names_the_filter_and_a_short_chunk_is_refused(hpctrain, tmp_path, name):
    how = FILTERS[name](4)[-1]
    values = np.arange(800, dtype="f4").reshape(8, 100)
    with h5py.File(tmp_path / "d.h5", "w") as file:
        add_filtered(file, "x", values, (4, 100), how)
    listing = hpctrain.run("inspect", "d.h5").succeeded().stdout
    assert f"(4, 100), {name}" in listing
    assert "one thread" not in listing
    with h5py.File(tmp_path / "d.h5", "w") as file:
        add_filtered(file, "x", values, (4, 100), how)
        file["x"].id.write_direct_chunk((4, 0), how.encode(values[4:].tobytes())[:-1])
    pack(hpctrain, "d.h5").refused(65, "d.h5", "row 4", f"{name} cannot decode it")


def test_compressed_coordinates_are_compared(hpctrain, tmp_path):
    for number, latitudes in enumerate([np.arange(64.0), np.arange(64.0)[::-1]]):
        with h5py.File(tmp_path / f"d{number}.h5", "w") as file:
            file["x"] = np.ones((4, 64))
            add_filtered(file, "lat", latitudes, (64,), blosc(8, "lz4", 1)).make_scale()
            file["x"].dims[1].attach_scale(file["lat"])
    pack(hpctrain, "d*.h5").refused(65, "d1.h5", "lat", "order")
