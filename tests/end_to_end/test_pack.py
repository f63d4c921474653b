"""`hpctrain pack` turns IDX, .npy and HDF5 files into shards that h5py reads and the program trains on."""

import gzip
import os
import re
import shutil
import struct

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config
from harness.formats import write_matlab, write_netcdf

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


def test_a_model_trains_on_packed_shards(hpctrain, tmp_path):
    hpctrain.run(*PACK, "--shards", 2).succeeded()
    shutil.copytree(tmp_path / "data", tmp_path / "copy")
    data = {"train": "data/train-*.h5", "validation": "copy/train-*.h5", "scale": 0.004}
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


def read_packed(folder, name="x"):
    parts = []
    for path in sorted(folder.glob("data/train-*.h5")):
        with h5py.File(path, "r") as file:
            parts.append(file[name][...])
    return np.concatenate(parts)


def pack(hpctrain, *words, **options):
    return hpctrain.run("pack", "--output", "data/train", "--overwrite", "--inputs", *words, **options)


def save_hdf5(path, options=None, **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **options or {})


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [
        ("?", "F", 1),
        ("<f2", "C", 2),
        (">f2", "F", 3),
        (">i8", "C", 1),
        ("<u4", "F", 2),
        (">f8", "F", 1),
        ("i1", "C", 3),
    ],
)
def test_npy_files_keep_their_values_and_types(hpctrain, tmp_path, dtype, order, version):
    x = np.asarray((IMAGES % 5 * 31.25 - 31.25 * (dtype != "<u4")).astype(dtype), order=order)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, (version, 0))
    np.save(tmp_path / "y.npy", LABELS.astype(np.int64) + 2**60)
    pack(hpctrain, "x.npy", "--targets", "y.npy", "--shards", 2, "--memory", "1K").succeeded()

    assert read_packed(tmp_path).dtype == ("u1" if dtype == "?" else x.dtype.newbyteorder("="))
    assert np.array_equal(read_packed(tmp_path), x)
    assert np.array_equal(read_packed(tmp_path, "y") - 2**60, LABELS)


def test_unsupported_numpy_files_are_refused_with_advice(hpctrain, tmp_path):
    np.savez(tmp_path / "both.npz", x=IMAGES)
    pack(hpctrain, "both.npz").refused(65, "both.npz", "unzip")
    for values, words in (
        (np.array([[1], None], object), ("Python objects", "np.stack")),
        (np.zeros(3, "i4,f4"), ("structured", "each field")),
        (np.array(["cat"]), ("text", "np.unique")),
        (np.zeros(3, complex), ("complex", "two channels")),
    ):
        np.save(tmp_path / "x.npy", values)
        pack(hpctrain, "x.npy").refused(65, "x.npy", *words)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**40, 2**40)})
    pack(hpctrain, "x.npy").refused(65, "too small for its shape")
    assert not (tmp_path / "data").exists()


def test_many_files_are_joined_in_natural_order(hpctrain, tmp_path):
    for row, image in enumerate(IMAGES):
        np.save(tmp_path / f"{row}.npy", image.astype("i2" if row == 4 else "u1"))
    pack(hpctrain, "*.npy", "--input-axes", "HW", "--targets", "labels").succeeded()
    assert read_packed(tmp_path).dtype == np.int16
    assert np.array_equal(read_packed(tmp_path), IMAGES)
    assert np.array_equal(read_packed(tmp_path, "y"), LABELS)

    result = pack(hpctrain, "1.npy", "10.npy", "2.npy", "--input-axes", "HW").succeeded()
    assert "without targets" in result.stdout
    assert "10.npy is packed before 2.npy" in result.messages("warning")[0]
    assert np.array_equal(read_packed(tmp_path), IMAGES[[1, 10, 2]])


@pytest.mark.parametrize(
    ("words", "chunks", "level"),
    [
        ((), None, None),
        (("--chunk", 4), (4, 6, 7), None),
        (("--chunk", 2, "--gzip=9"), (2, 6, 7), 9),
        (("--gzip",), (6, 6, 7), 4),
    ],
)
def test_hdf5_sources_are_repacked(hpctrain, tmp_path, words, chunks, level):
    for name, rows in (("a2.h5", slice(3)), ("a3.h5", slice(0)), ("a10.h5", slice(3, None))):
        save_hdf5(tmp_path / name, {"compression": "lzf"}, x=IMAGES[rows].astype(">f4"), y=LABELS[rows].astype(int))
    pack(hpctrain, "a*.h5", "--shards", 2, *words).succeeded()

    assert np.array_equal(read_packed(tmp_path), IMAGES)
    assert np.array_equal(read_packed(tmp_path, "y"), LABELS)
    with h5py.File(tmp_path / "data/train-000.h5", "r") as file:
        assert (file["x"].chunks, file["x"].compression_opts) == (chunks, level)
        assert (file["x"].dtype, file["y"].dtype) == (np.float32, np.int64)


def test_shards_train_to_the_same_weights_as_their_source(hpctrain, tmp_path):
    """With all that packing changes: reversed axes, targets with channels, netCDF's scaling and missing values."""
    save_hdf5(tmp_path / "a.h5", t=IMAGES.T.astype("i2"), v=np.stack([IMAGES, IMAGES // 2], 1).T / 255)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["t"].attrs.update({"scale_factor": 1 / 256, "_FillValue": np.int16(IMAGES[0, 0, 0])})
    pack(hpctrain, "a.h5", "--input-dataset", "t", "--target-dataset", "v", "--input-axes", "WHN").succeeded()

    common = {"data": {"fill": 0.5}, "layers": {"conv": "conv 2 padding=1"}, "train": {"loss": "mse", "batch": 4}}
    source = {"train": "a.h5", "input": "t", "target": "v", "input_axes": "WHN"}
    for name, data in (("source", source), ("packed", {"train": "data/train-*.h5"})):
        hpctrain.train(write_config(tmp_path / f"{name}.ini", common, {"data": data}))
    weights = [read_safetensors(tmp_path / "runs" / name)["conv.weight"] for name in ("source", "packed")]
    assert np.array_equal(*weights)


def test_a_shuffle_depends_on_the_seed_alone(hpctrain, tmp_path):
    x = np.arange(3000, dtype="f4").reshape(500, 6)
    save_hdf5(tmp_path / "a.h5", x=x, y=np.arange(500))
    orders = []
    for words in ((1, "--memory", "2K", "--shards", 3), (1,), (2,)):
        log = pack(hpctrain, "a.h5", "--shuffle", *words).succeeded().stdout
        orders.append(read_packed(tmp_path, "y"))
        assert sorted(orders[-1]) == list(range(500))
        assert np.array_equal(read_packed(tmp_path), x[orders[-1]])
        assert abs(np.corrcoef(orders[-1], range(500))[0, 1]) < 0.2
        assert re.fullmatch(r"[ -~\n]+", log)
        assert min(log.count("% shuffled"), log.count("% written")) >= (8 if "2K" in words else 0)
    assert np.array_equal(orders[0], orders[1])
    assert not np.array_equal(orders[1], orders[2])


def test_it_never_replaces_what_it_reads(hpctrain, tmp_path):
    hpctrain.run(*PACK, "--shards", 2).succeeded()
    (tmp_path / "symbolic.h5").symlink_to("data/train-001.h5")
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        file["x"] = h5py.ExternalLink("data/train-000.h5", "x")
    (tmp_path / "50%.h5").symlink_to("data/train-000.h5")
    for name, source in (("virtual.h5", "linked.h5"), ("escaped.h5", "50%%.h5")):
        with h5py.File(tmp_path / name, "w") as file:
            layout = h5py.VirtualLayout((6, 6, 7), np.uint8)
            layout[:] = h5py.VirtualSource(source, "x", layout.shape)
            file.create_virtual_dataset("x", layout)
    for source in ("./data/*.h5", "symbolic.h5", "linked.h5", "virtual.h5", "escaped.h5"):
        pack(hpctrain, source).refused(64, "would replace data/train-00")
    assert np.array_equal(read_packed(tmp_path), IMAGES)


def test_a_killed_packing_leaves_the_earlier_shards_and_is_cleared_away(hpctrain, tmp_path):
    hpctrain.run(*PACK, "--shards", 2).succeeded()
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:
        unsent = bytearray(idx(np.zeros((4, 400, 500), np.uint8))[:-1000])
        job = hpctrain.start("pack", "--inputs", "pipe", "--output", "data/train", "--overwrite", "--shards", 4)

        def two_shards_are_written():
            del unsent[: pipe.write(unsent) or 0]
            return len(list(tmp_path.glob("data/.*/*"))) > 2

        job.wait_until(two_shards_are_written)
        job.process.kill()
        job.wait()
    assert np.array_equal(read_packed(tmp_path), IMAGES)
    hpctrain.run(*PACK, "--overwrite").succeeded()
    assert shard_names(tmp_path) == ["train-000.h5"]


def test_a_set_that_was_half_replaced_cannot_be_trained_on(hpctrain, tmp_path):
    hpctrain.run(*PACK, "--shards", 3).succeeded()
    (tmp_path / "data/train-007.h5/obstacle").mkdir(parents=True)
    hpctrain.run(*PACK, "--shards", 3, "--overwrite").refused(74, "train-007.h5")
    (tmp_path / "data/train-007.h5/obstacle").rmdir()
    (tmp_path / "data/train-007.h5").rmdir()
    config = write_config(tmp_path / "config.ini", {"data": {"train": "data/train-*.h5"}, "model": {"name": "mlp"}})
    hpctrain.run(config).refused(65, "train-000.h5")
    hpctrain.run(*PACK, "--shards", 2).succeeded()
    assert np.array_equal(read_packed(tmp_path), IMAGES)


def test_wrong_options_and_sources_are_refused(hpctrain, tmp_path):
    save_hdf5(tmp_path / "a.h5", x=IMAGES, y=LABELS[:9], ids=LABELS + np.int64(2**60))
    save_hdf5(tmp_path / "b.h5", x=IMAGES[:, :5])
    pack(hpctrain, "a.h5").refused(65, "11 samples", "9 targets")
    pack(hpctrain, "a.h5", "b.h5").refused(65, "b.h5", "(11, 5, 7)")
    pack(hpctrain, "a.h5", "--input-dataset", "images").refused(65, "ids, x, y", "--input-dataset")
    pack(hpctrain, "a.h5", "--target-dataset", "ids").refused(65, "row 0", "2^53")
    pack(hpctrain, "b.h5", "--input-axes", "NCHW").refused(64, "NCHW", "(11, 5, 7)")
    for option in ("--input-axes=NXW", "--gzip=10", "--chunk=0", "--memory=lots", "--shuffle=-1"):
        pack(hpctrain, "b.h5", option).refused(64, option.split("=")[0])
    assert not list(tmp_path.glob("data/*"))


def save_pairs(folder, inputs, targets):
    """Each file's values are its place in its list."""
    for names in (inputs, targets):
        for place, name in enumerate(names):
            (folder / name).parent.mkdir(exist_ok=True)
            np.save(folder / name, np.full((2, 3) if names is inputs else 2, place))


@pytest.mark.parametrize(
    ("inputs", "targets"),
    [
        ([f"x-{number}.npy" for number in range(12)], [f"y/{number:03}_of_12.npy" for number in range(12)]),
        (["a.npy", "a_b.npy", "c.npy"], ["a_mask.npy", "a_b_mask.npy", "c_mask.npy"]),
        (["s1/x_9.npy", "s2/x_1.npy"], ["s1/labels_9.npy", "s2/labels_1.npy"]),
    ],
)
def test_files_are_paired_by_their_names(hpctrain, tmp_path, inputs, targets):
    save_pairs(tmp_path, inputs, targets)
    pack(hpctrain, *sorted(inputs), "--targets", *reversed(targets)).succeeded()
    assert np.array_equal(read_packed(tmp_path)[:, 0], read_packed(tmp_path, "y"))


def test_files_that_may_not_belong_together_are_refused(hpctrain, tmp_path):
    inputs = ["x1.npy", "x2.npy", "x10.npy"]
    for targets in (["y1.npy", "y2.npy", "y3.npy"], ["y4.npy", "y5.npy", "y6.npy"], ["r.npy", "q.npy", "p.npy"]):
        save_pairs(tmp_path, inputs, targets)
        pack(hpctrain, *inputs, "--targets", *targets).refused(64, "x1.npy", targets[0], "same number or stem")
    np.save(tmp_path / "all.npy", np.arange(6))
    pack(hpctrain, *sorted(inputs), "--targets", "all.npy").refused(64, "x10.npy before x2.npy", "quotes")
    for name, rows in (("y1.npy", 2), ("y2.npy", 3), ("y10.npy", 1)):
        np.save(tmp_path / name, np.arange(rows))
    pack(hpctrain, *inputs, "--targets", "y[12]*.npy").refused(65, "x2.npy", "2 samples and 3 targets")
    assert not (tmp_path / "data").exists()


def test_netcdf_is_packed_by_its_dimensions(hpctrain, tmp_path):
    x = IMAGES[:6, :, :6].astype("i2")
    x[1, 2, 3] = -32767
    write_netcdf(tmp_path / "0.nc", x=("time y x", x), mask=("x time y", x.transpose(2, 0, 1)))
    write_netcdf(tmp_path / "1.nc", x=("x y time", x.T), mask=("time y x", x))
    pack(hpctrain, "?.nc", "--target-dataset", "mask").succeeded()
    for name in "xy":
        np.testing.assert_array_equal(read_packed(tmp_path, name), np.tile(np.where(x < 0, np.nan, x), (2, 1, 1)))
    for words, first in (((), "time"), (("--shuffle", 1), "sample")):
        assert "without targets" in pack(hpctrain, "?.nc", *words).succeeded().stdout
        with h5py.File(tmp_path / "data/train-000.h5") as file:
            assert [dimension.label for dimension in file["x"].dims] == [first, "y", "x"]


def test_matlab_arrays_keep_their_order(hpctrain, tmp_path):
    values = IMAGES[:, 0, :2] * 1.0
    write_matlab(tmp_path / "a.mat", x=IMAGES.transpose(1, 2, 0)[:, :, None], y=values, rows=IMAGES[:, 0])
    for dataset, axes, x in (("x", "NCWH", IMAGES.transpose(0, 2, 1)[:, None]), ("rows", "NC", IMAGES[:, 0])):
        pack(hpctrain, "a.mat", "--input-dataset", dataset).succeeded()
        assert np.array_equal(read_packed(tmp_path), x)
        assert np.array_equal(read_packed(tmp_path, "y"), values)
        with h5py.File(tmp_path / "data/train-000.h5") as file:
            assert file["x"].attrs["axes"] == axes


def test_integers_are_not_rounded_to_join_floats(hpctrain, tmp_path):
    np.save(tmp_path / "1.npy", np.ones((2, 3)))
    np.save(tmp_path / "2.npy", np.array([[0, 0, 0], [0, 2**53 + 1, 0]]))
    pack(hpctrain, "?.npy").refused(65, "2.npy, row 1", "2^53")


def test_overwrite_replaces_only_what_pack_made(hpctrain, tmp_path):
    hpctrain.run(*PACK, "--shards", 2).succeeded()
    other = tmp_path / "data/train-2020.h5"

    def add_to_a_shard():
        other.write_bytes((tmp_path / "data/train-000.h5").read_bytes())
        with h5py.File(other, "a") as file:
            file["notes"] = 1

    for write in (lambda: save_hdf5(other, x=IMAGES, y=LABELS), lambda: other.write_text("notes"), add_to_a_shard):
        write()
        before = other.read_bytes()
        hpctrain.run(*PACK, "--overwrite").refused(74, "train-2020.h5", "Move or delete it")
        assert other.read_bytes() == before
    other.unlink()
    with h5py.File(tmp_path / "data/train-001.h5", "a") as file:
        del file.attrs["written_by"]
    hpctrain.run(*PACK, "--overwrite").refused(74, "train-001.h5")
    (tmp_path / "data/train-001.h5").unlink()
    hpctrain.run(*PACK, "--overwrite").succeeded()
    assert shard_names(tmp_path) == ["train-000.h5"]
