"""`hpctrain pack` turns IDX files into shards that h5py reads and the program trains on."""

import gzip
import struct

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, write_config

IMAGES = np.random.default_rng(0).integers(0, 256, (11, 6, 7)).astype(np.uint8)
LABELS = (np.arange(len(IMAGES)) % 3).astype(np.uint8)
PACK = ("pack", "--inputs", "images.gz", "--targets", "labels", "--output", "data/train")


def idx(values):
    return struct.pack(f">4B{values.ndim}I", 0, 0, 8, values.ndim, *values.shape) + values.tobytes()


@pytest.fixture(autouse=True)
def sources(tmp_path):
    (tmp_path / "images.gz").write_bytes(gzip.compress(idx(IMAGES)))
    (tmp_path / "labels").write_bytes(idx(LABELS))


def shard_names(folder):
    return sorted(path.name for path in (folder / "data").iterdir())


@pytest.mark.parametrize("ranks", [None, 3])
def test_shards_hold_the_samples_in_order(hpctrain, tmp_path, ranks):
    result = hpctrain.run(*PACK, "--shards", 3, ranks=ranks).succeeded()

    assert result.stdout.count("11 samples") == 1
    assert shard_names(tmp_path) == ["train-000.h5", "train-001.h5", "train-002.h5"]
    for name, rows in zip(shard_names(tmp_path), (slice(0, 4), slice(4, 8), slice(8, 11)), strict=True):
        with h5py.File(tmp_path / "data" / name, "r") as file:
            assert (file["x"].dtype, file["x"].chunks) == (np.uint8, None)
            assert (file["x"].attrs["axes"], file["y"].attrs["axes"]) == ("NHW", "N")
            assert np.array_equal(file["x"], IMAGES[rows])
            assert np.array_equal(file["y"], LABELS[rows])


def test_a_model_trains_on_them(hpctrain, tmp_path):
    hpctrain.run(*PACK, "--shards", 2).succeeded()
    data = {"train": "data/train-*.h5", "validation": "data/train-*.h5", "scale": 0.004}
    sections = {"data": data, "model": {"name": "mlp"}, "output": {"dir": "out"}}
    hpctrain.train(write_config(tmp_path / "config.ini", sections))
    assert [record["samples"] for record in read_metrics(tmp_path / "out", "validation")] == [len(IMAGES)]


def test_earlier_shards_go_only_with_overwrite(hpctrain, tmp_path):
    hpctrain.run(*PACK, "--shards", 3).succeeded()
    hpctrain.run(*PACK, ranks=2).refused(74, "train-000.h5", "--overwrite")
    assert len(shard_names(tmp_path)) == 3
    hpctrain.run(*PACK, "--overwrite").succeeded()
    assert shard_names(tmp_path) == ["train-000.h5"]


def test_a_truncated_download_leaves_no_shard(hpctrain, tmp_path):
    (tmp_path / "images.gz").write_bytes(gzip.compress(idx(IMAGES))[:-40])
    hpctrain.run(*PACK, "--shards", 3).refused(65, "images.gz", "truncated")
    assert not list(tmp_path.glob("data/*"))
