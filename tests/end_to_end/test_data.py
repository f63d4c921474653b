"""Files as h5py writes them train the same model however they are stored, and damaged ones are refused by name."""

import fcntl

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config, write_safetensors, write_shards

RANDOM = np.random.default_rng(1)
X = RANDOM.integers(0, 200, (22, 2, 5, 7)).astype(np.uint8)
Y = RANDOM.integers(0, 2, len(X))
WEIGHT = RANDOM.normal(0, 0.1, (2, X[0].size)).astype(np.float32)
BATCH, SCALE, RATE = 6, 0.005, 0.02


@pytest.fixture
def config(tmp_path):
    write_safetensors(tmp_path / "init.safetensors", {"fc.weight": WEIGHT})
    sections = {
        "data": {"train": "train-*.h5", "scale": SCALE, "shuffle": "none"},
        "model": {"init": "init.safetensors"},
        "layers": {"fc": "linear 2 bias=false"},
        "train": {"batch": BATCH, "precision": "fp32"},
        "optimizer": {"lr": RATE},
        "output": {"dir": "out"},
    }
    return write_config(tmp_path / "config.ini", sections)


def weight_after_one_epoch():
    weight = WEIGHT.astype(float)
    for first in range(0, len(X), BATCH):
        x, y = X[first : first + BATCH].reshape(-1, X[0].size) * SCALE, Y[first : first + BATCH]
        odds = np.exp(x @ weight.T)
        weight -= RATE * (odds / odds.sum(axis=1, keepdims=True) - np.eye(2)[y]).T @ x / len(y)
    return weight


def assert_read_rightly(folder):
    trained = read_safetensors(folder / "out")["fc.weight"]
    np.testing.assert_allclose(trained, weight_after_one_epoch(), rtol=0, atol=1e-6)


def write(path, x=X, y=Y, axes=None, userblock_size=None, attributes=None, **storage):
    with h5py.File(path, "w", userblock_size=userblock_size) as file:
        file.create_dataset("x", data=x, **storage)
        file["x"].attrs.update(attributes or {})
        file["y"] = y
        if axes is not None:
            file["x"].attrs["axes"] = axes


def write_virtual(folder, **storage):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    for start, name in enumerate(("even.h5", "odd.h5")):
        write(folder / name, X[start::2], **storage)
        layout[start::2] = h5py.VirtualSource(name, "x", X[start::2].shape)
    with h5py.File(folder / "train-0.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = Y


def changed(values, row, value):
    values = values.astype(np.float32)
    values[row] = value
    return values


WITH_A_CHANNEL_OF_NAN = np.stack([X[:, 1], np.full(X[:, 0].shape, np.nan), X[:, 0]], axis=-1)
PACKING = {"scale_factor": np.float32(0.25), "add_offset": [100.0], "_FillValue": np.int16(-32767)}
PACKED = (X.astype(np.int16) - 100) * 4
LAYOUTS = {
    "lzf with checksums": ({"x": X * 1.0, "compression": "lzf", "fletcher32": True, "chunks": (4, 1, 5, 4)}, []),
    "lzf after a filter of HDF5's": ({"x": X.astype(int), "compression": "lzf", "scaleoffset": 0}, []),
    "netCDF packing": ({"x": np.where(X == 9, -32767, PACKED), "attributes": PACKING}, ["data.fill=9"]),
    "netCDF NaN as text": ({"x": np.where(X == 9, np.nan, X), "attributes": {"missing_value": "NaN"}}, ["data.fill=9"]),
    "netCDF unsigned bytes": ({"x": X.view(np.int8), "attributes": {"_Unsigned": "true"}}, []),
    "channels last, boolean labels": ({"x": X.transpose(0, 2, 3, 1), "y": Y.astype(bool)}, []),
    "float16, a column of labels": ({"x": X.astype(np.float16), "y": Y[:, None].astype(np.float16)}, []),
    "big-endian, gzip": ({"x": X.astype(">i8"), "y": Y.astype(">u2"), "compression": "gzip", "shuffle": True}, []),
    "axes as bytes": ({"x": X.transpose(0, 3, 1, 2), "axes": np.bytes_("NWCH")}, []),
    "axes as a list": ({"x": X.transpose(1, 0, 2, 3), "axes": list("CNHW")}, []),
    "MATLAB": ({"x": X.T.astype(float), "y": Y[None] * 1.0, "userblock_size": 512}, ["data.input_axes=WHCN"]),
    "some channels": ({"x": WITH_A_CHANNEL_OF_NAN}, ["data.channels=2,0"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(hpctrain, tmp_path, config, layout):
    contents, settings = LAYOUTS[layout]
    write(tmp_path / "train-0.h5", **contents)
    hpctrain.train(config, *settings)
    assert_read_rightly(tmp_path)


def test_uneven_and_empty_shards_in_natural_order(hpctrain, tmp_path, config, device):
    write_shards(tmp_path / "train", X, Y, [0, 1, 7, 0, 1, 1, 2, 1, 1, 3, 4, 1])
    hpctrain.train(config, ranks=3, device=device)
    assert_read_rightly(tmp_path)


def test_one_sample_a_file(hpctrain, tmp_path, config):
    for number, (x, y) in enumerate(zip(X, Y, strict=True)):
        with h5py.File(tmp_path / f"train-{number}.h5", "w") as file:
            file["scan/image"], file["scan/kind"] = x, y
    hpctrain.train(config, "data.input=scan/image", "data.target=scan/kind", "data.input_axes=CHW", ranks=2)
    assert_read_rightly(tmp_path)


def test_links_and_targets_in_other_files(hpctrain, tmp_path, config):
    write(tmp_path / "elsewhere.h5", chunks=(5, 2, 5, 7), compression="gzip", userblock_size=512)
    with h5py.File(tmp_path / "train-0.h5", "w") as file, h5py.File(tmp_path / "labels.h5", "w") as labels:
        file["outside"] = h5py.ExternalLink("elsewhere.h5", "x")
        file["x"] = h5py.SoftLink("/outside")
        file["test/x"], labels["y"], labels["test/y"] = X[:5], Y, Y[:5]
    training = ["data.train_targets=labels.h5", "data.validation=train-0.h5", "data.validation_targets=labels.h5"]
    hpctrain.train(config, *training, "data.validation_input=test/x", "data.validation_target=test/y", ranks=2)
    assert_read_rightly(tmp_path)
    assert read_metrics(tmp_path / "out", "validation")[0]["samples"] == 5


def test_a_virtual_dataset_of_lzf_sources(hpctrain, tmp_path, config):
    write_virtual(tmp_path, compression="lzf", shuffle=True)
    hpctrain.train(config)
    assert_read_rightly(tmp_path)


def test_blocks_and_held_out_rows_do_not_depend_on_the_ranks_or_on_a_stop(hpctrain, tmp_path, config):
    write(tmp_path / "train-0.h5", chunks=(3, 2, 5, 7), compression="gzip")
    settings = ["data.shuffle=blocks", "data.window=800", "data.validation_fraction=0.2", "train.epochs=2"]
    assert "in 3 lanes" in hpctrain.train(config, *settings, "output.dir=alone").stdout
    hpctrain.train(config, *settings, "train.max_steps=2")
    hpctrain.train(config, *settings, ranks=3)
    weights = [read_safetensors(tmp_path / folder)["fc.weight"] for folder in ("alone", "out")]
    np.testing.assert_allclose(*weights, rtol=0, atol=1e-6)
    assert [record["samples"] for record in read_metrics(tmp_path / "out", "validation")] == [4, 4]


def test_only_a_real_start_stages_shards_and_saves_their_index(hpctrain, tmp_path, config):
    for number in range(40):
        write(tmp_path / f"train-{number}.h5")
    hpctrain.run("check", config, "--set=data.stage_dir=local").succeeded()
    assert not (tmp_path / "local").exists()
    assert not (tmp_path / "out").exists()
    assert "earlier start" not in hpctrain.train(config, "data.stage_dir=local", "train.max_steps=1", ranks=2).stdout
    assert len(list((tmp_path / "local").iterdir())) == 40
    assert "indexed by an earlier start" in hpctrain.train(config, "train.max_steps=2").stdout


def test_virtual_dataset_whose_files_another_program_has_locked(hpctrain, tmp_path, config):
    write_virtual(tmp_path)
    with (tmp_path / "train-0.h5").open("rb") as shard, (tmp_path / "odd.h5").open("rb") as source:
        fcntl.flock(shard, fcntl.LOCK_EX)
        fcntl.flock(source, fcntl.LOCK_EX)
        hpctrain.train(config)
    assert_read_rightly(tmp_path)


def test_the_shuffled_order_depends_on_the_seed_but_not_on_the_ranks(hpctrain, tmp_path, config):
    write_shards(tmp_path / "train", X, Y, [9, 13])

    def weight(seed, ranks):
        folder = tmp_path / f"out-{seed}-{ranks}"
        hpctrain.train(config, "data.shuffle=full", f"train.seed={seed}", f"output.dir={folder}", ranks=ranks)
        return read_safetensors(folder)["fc.weight"]

    alone = weight(0, None)
    np.testing.assert_allclose(weight(0, 4), alone, rtol=0, atol=1e-6)
    assert np.abs(weight(1, None) - alone).max() > 1e-4


DAMAGE = {
    "missing": ({"x": changed(X, 7, -1), "attributes": {"_FillValue": -1.0}}, 65, ["x, row 7", "data.fill"]),
    "NaN": ({"x": changed(X, 15, np.nan)}, 65, ["train-1.h5, dataset x, row 15", "NaN"]),
    "label": ({"y": changed(Y, 20, 2)}, 65, ["train-1.h5, dataset y, row 20", "0 to 1"]),
    "fewer labels": ({"y": Y[:19]}, 65, ["train-1.h5", "19", "22"]),
    "other shape": ({"x": X[..., :6]}, 65, ["train-1.h5", "(22, 2, 5, 6)", "(22, 2, 5, 7)"]),
    "text": ({"y": ["cat"] * len(X)}, 65, ["train-1.h5, dataset y", "text"]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_bad_data_gets_one_message_on_any_number_of_ranks(hpctrain, tmp_path, config, damage):
    contents, code, words = DAMAGE[damage]
    write(tmp_path / "train-0.h5")
    write(tmp_path / "train-1.h5", **contents)
    alone = hpctrain.run(config).refused(code, *words)
    assert hpctrain.run(config, "--set=output.dir=other", ranks=3).refused(code) == alone
    assert not list(tmp_path.glob("*/model.safetensors"))


def test_rows_that_netcdf_never_wrote(hpctrain, tmp_path, config):
    write(tmp_path / "train-0.h5", changed(X, 19, 9.969209968386869e36))
    with h5py.File(tmp_path / "train-0.h5", "a") as file:
        file.attrs["_NCProperties"] = np.bytes_("version=2")
    hpctrain.run(config).refused(65, "dataset x, row 19", "missing value")


def test_missing_files(hpctrain, tmp_path, config):
    hpctrain.run(config, ranks=2).refused(65, "data.train", "train-*.h5", "hpctrain pack")
    write_virtual(tmp_path)
    (tmp_path / "odd.h5").unlink()
    hpctrain.run(config).refused(65, "train-0.h5", "odd.h5")


def test_targets_that_do_not_fit_the_model(hpctrain, tmp_path, config):
    write(tmp_path / "train-0.h5", y=np.zeros((len(X), 3)))
    hpctrain.run(config, "--set=train.loss=mse", ranks=2).refused(78, "(3)", "output of 2")


def test_files_of_targets_that_do_not_follow_the_inputs(hpctrain, tmp_path, config):
    for name in ("train-1", "train-2", "train-4", "labels-1", "labels-2", "labels-3"):
        write(tmp_path / f"{name}.h5")
    hpctrain.run(config, "--set=data.train_targets=labels-*.h5").refused(65, "train-4.h5 with", "labels-3.h5")
