"""Weights are used as they were trained, whoever saved them."""

import shutil

import numpy as np
import pytest

from harness.files import read_dataset, read_metrics, read_safetensors, write_config, write_hdf5, write_safetensors
from harness.formats import write_netcdf
from harness.runs import approx_record

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(24, 2, 6, 8)).astype("f4")
BASE = {"data": {"train": "d.h5"}, "train": {"precision": "fp32", "batch": 8}, "output": {"dir": "out"}}
LINEAR = {"layers": {"fc": "linear 2"}}
SCALING = ["data.channels=1", "data.scale=2", "data.mean=3", "data.std=4", "data.target_mean=800", "data.target_std=30"]


@pytest.fixture
def configure(tmp_path):
    write_hdf5(tmp_path / "d.h5", x=X, y=np.arange(24) % 2, values=800 + 30 * X[:, 0, 0, :2])
    return lambda *changes, name="config.ini": write_config(tmp_path / name, BASE, *changes)


def linear(weights, x):
    tensors = read_safetensors(weights)
    return x.reshape(len(x), -1) @ tensors["fc.weight"].T + tensors["fc.bias"]


def test_a_standalone_weights_file_needs_no_model_or_scaling_stated(hpctrain, tmp_path, configure, device):
    hpctrain.train(configure(LINEAR), "train.loss=mse", "data.target=values", *SCALING, device=device)
    weights = shutil.move(tmp_path / "out/model.safetensors", tmp_path / "lone.safetensors")
    shutil.rmtree(tmp_path / "out")
    assert str(tmp_path).encode() not in weights.read_bytes()
    expected = 800 + 30 * linear(weights, (2 * X[:, 1] - 3) / 4)
    found = hpctrain.predict(configure(), "d.h5", "--weights", weights, ranks=2, device=device)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    config = configure({"data": {"validation": "d.h5", "target": "values"}})
    error = np.abs(expected - read_dataset(tmp_path / "d.h5", "values")).mean() / 30
    assert hpctrain.evaluate(config, "--weights", weights, device=device)["mae"] == pytest.approx(error, rel=1e-4)


def test_fine_tuning_keeps_the_scaling_unless_it_is_stated_or_its_layer_is_skipped(hpctrain, tmp_path, configure):
    values = {"data": {"target": "values", "channels": 1}, "train": {"loss": "mse"}}
    config = configure(values, {"layers": {"first": "linear 3", "fc": "linear 2"}})
    hpctrain.train(config, "output.dir=first", *SCALING)
    expected = hpctrain.predict(config, "d.h5", "--set=output.dir=first")
    tuning = ["model.init=first/model.safetensors", "optimizer.lr=0"]
    for steps in (1, 2):
        hpctrain.train(config, *tuning, f"train.max_steps={steps}", ranks=2)
    np.testing.assert_allclose(hpctrain.predict(config, "d.h5"), expected, rtol=1e-6)
    for change, lines in {
        "model.init_skip=fc": ["std = 4", "target_std = 1"],
        "model.init_skip=first": ["std = 1", "target_std = 30"],
        "data.mean=0": ["scale = 1", "target_std = 30"],
    }.items():
        hpctrain.train(config, *tuning, change, f"output.dir={change}")
        assert set(lines) <= set((tmp_path / change / "config.resolved.ini").read_text().splitlines())


def test_a_value_that_contradicts_the_weights_is_refused_unless_it_is_an_override(hpctrain, tmp_path, configure):
    layers = {"layers": {"fc": "linear 2", "act": "tanh"}}
    hpctrain.train(configure(layers), "data.mean=3", "train.label_smoothing=0.1")
    stated = configure(layers, {"data": {"mean": 5, "std": 1}, "layers": {"act": "relu"}})
    error = hpctrain.run("predict", stated, "--output=p.h5", "--input=d.h5", ranks=2).refused(
        78, "data.mean was 3", "says 5", "layers.act was `tanh`", "`relu`", "--set"
    )
    assert "data.std" not in error
    found = hpctrain.predict(stated, "d.h5", "--set=data.mean=7", "--set=layers.act=scale 2")
    np.testing.assert_allclose(found, 2 * linear(tmp_path / "out", X - 7), atol=1e-4)
    hpctrain.run("predict", configure({"model": {"name": "mlp"}}), "--output=p.h5", "--input=d.h5").refused(
        78, "model.name was custom", "mlp"
    )
    # What shapes only the scores does not hold predictions up.
    scoring = configure(layers, {"data": {"validation": "d.h5"}, "train": {"label_smoothing": 0.2}})
    hpctrain.run("evaluate", scoring).refused(78, "train.label_smoothing was 0.1", "0.2")
    np.testing.assert_allclose(hpctrain.predict(scoring, "d.h5"), np.tanh(linear(tmp_path / "out", X - 3)), atol=1e-4)


def test_a_model_trained_in_fp32_is_not_rounded_to_bf16(hpctrain, tmp_path, configure):
    config = configure(LINEAR, {"train": {"precision": None}})
    hpctrain.train(config, "train.precision=fp32", device="cuda")
    np.testing.assert_allclose(hpctrain.predict(config, "d.h5", device="cuda"), linear(tmp_path / "out", X), atol=1e-5)


def test_a_copied_trial_keeps_its_swept_values(hpctrain, tmp_path, configure):
    sweep = {"data": {"validation_fraction": 0.25}, "sweep": {"data.mean": "0 | 9", "layers.act": "relu | scale 3"}}
    config = configure({"layers": {"fc": "linear 2", "act": "relu"}}, sweep)
    hpctrain.train(config)
    weights = shutil.copy(tmp_path / "out/trial-003/model.safetensors", tmp_path / "copy.safetensors")
    found = hpctrain.predict(config, "d.h5", "--weights", weights)
    np.testing.assert_allclose(found, 3 * linear(tmp_path / "copy.safetensors", X - 9), rtol=1e-4, atol=1e-3)


def test_axes_follow_the_training_files_unless_a_file_or_the_user_says(hpctrain, tmp_path, configure):
    x = X[:, 0, :, :6]
    write_hdf5(tmp_path / "d.h5", {"axes": "NWC"}, x=x, y=np.arange(24) % 2)
    write_hdf5(tmp_path / "raw.h5", x=x, y=np.arange(24) % 2)
    write_hdf5(tmp_path / "own.h5", {"axes": "NCW"}, x=x.transpose(0, 2, 1))
    config = configure(LINEAR, {"data": {"validation": "raw.h5"}})
    hpctrain.train(config)
    expected = linear(tmp_path / "out", x.transpose(0, 2, 1))
    for name in ("raw.h5", "own.h5"):
        np.testing.assert_allclose(hpctrain.predict(config, name), expected, atol=1e-5)
    found = hpctrain.predict(config, "raw.h5", "--set=data.input_axes=NCW")
    np.testing.assert_allclose(found, linear(tmp_path / "out", x), atol=1e-5)


@pytest.mark.parametrize("axes", [None, "NHW"])
def test_dimensions_are_matched_to_their_names_in_training(hpctrain, tmp_path, configure, axes):
    x = X[:, 0, :, :6]
    write_netcdf(tmp_path / "d.nc", x=("n lat lon", x), y=("n lat lon", x))
    turned = ("n lon lat", x.transpose(0, 2, 1))
    write_netcdf(tmp_path / "turned.nc", x=turned, y=turned)
    data = {"train": "d.nc", "validation": "turned.nc", "input_axes": axes, "target_axes": axes}
    config = configure({"data": data, "layers": {"conv": "conv 1 padding=1"}, "train": {"loss": "mse"}})
    hpctrain.train(config)
    np.testing.assert_array_equal(hpctrain.predict(config, "turned.nc"), hpctrain.predict(config, "d.nc"))
    logged = read_metrics(tmp_path / "out", "validation")[-1]
    assert hpctrain.evaluate(config, "--set=data.validation=d.nc") == approx_record(logged, rel=1e-5)


def test_a_linear_layer_refuses_the_same_values_in_another_shape(hpctrain, tmp_path, configure):
    config = configure(LINEAR)
    hpctrain.train(config)
    write_hdf5(tmp_path / "turned.h5", x=X.transpose(0, 1, 3, 2))
    hpctrain.run("predict", config, "--output=p.h5", "--input=turned.h5").refused(65, "2x8x6", "trained on 2x6x8")
    write_hdf5(tmp_path / "flat.h5", x=X.reshape(24, -1))
    np.testing.assert_allclose(hpctrain.predict(config, "flat.h5"), linear(tmp_path / "out", X), atol=1e-5)


def test_the_dataset_name_comes_from_an_override_or_else_from_the_run(hpctrain, tmp_path, configure):
    write_hdf5(tmp_path / "d.h5", x=X[:8], other=X[8:16], valid=X[16:], test=X[:3], y=np.arange(8) % 2)
    config = configure(LINEAR, {"data": {"validation": "d.h5", "validation_input": "valid"}})
    hpctrain.train(config)
    assert len(hpctrain.predict(config, "d.h5", "--set=data.input=test")) == 3
    assert len(hpctrain.predict(configure(LINEAR, {"data": {"input": "test"}}), "d.h5")) == 3
    config = configure(LINEAR)
    hpctrain.run(config, "--fresh", "--set=data.input=other").succeeded()
    np.testing.assert_allclose(hpctrain.predict(config, "d.h5"), linear(tmp_path / "out", X[8:16]), atol=1e-5)


def test_early_stopping_makes_the_best_weights_the_default(hpctrain, tmp_path, configure):
    config = configure(LINEAR, {"data": {"validation_fraction": 0.25}, "train": {"epochs": 50}})
    hpctrain.train(config, "train.patience=2", "optimizer.lr=0.5")
    logged = read_metrics(tmp_path / "out", "validation")
    best = min(logged, key=lambda record: record["loss"])
    assert best != logged[-1]
    assert hpctrain.evaluate(config) == approx_record(best, rel=1e-5)
    assert hpctrain.evaluate(config, "--weights=last") == approx_record(logged[-1], rel=1e-5)
    hpctrain.run(config, "--fresh", "--set=train.epochs=5", "--set=optimizer.lr=0.5").succeeded()
    logged = read_metrics(tmp_path / "out", "validation")
    assert hpctrain.evaluate(config) == approx_record(logged[-1], rel=1e-5)
    assert hpctrain.evaluate(config, "--weights=best")["step"] == min(logged, key=lambda record: record["loss"])["step"]


def test_predictions_name_their_rows(hpctrain, tmp_path, configure, device):
    config = configure(LINEAR)
    hpctrain.train(config)
    for name, rows in (("n-10.h5", 2), ("n-2.h5", 3), ("n-3.h5", 0)):
        write_hdf5(tmp_path / name, x=X[:rows])
    hpctrain.predict(config, "n-*.h5", ranks=2, device=device)
    files, file, row = (read_dataset(tmp_path / "predicted.h5", f"source/{name}") for name in ("files", "file", "row"))
    assert [files[index].decode() for index in file] == [f"{tmp_path}/n-2.h5"] * 3 + [f"{tmp_path}/n-10.h5"] * 2
    assert row.tolist() == [0, 1, 2, 0, 1]


@pytest.mark.parametrize(
    ("model", "skipped"),
    [
        ({"name": "resnet18", "width": 2, "stem": "7x7"}, "conv1, bn1"),
        ({"name": "cosmoflow", "width": 2, "depth": 1}, "conv1"),
        ({"name": "unet", "width": 2, "depth": 2, "norm": "none"}, "up*, bottom"),
    ],
)
def test_skipping_tensors_keeps_the_architecture(hpctrain, tmp_path, configure, model, skipped):
    if model["name"] == "unet":
        write_hdf5(tmp_path / "d.h5", x=X, y=X[:, 0] > 0)
    hpctrain.train(configure({"model": model}))
    write_safetensors(tmp_path / "foreign.safetensors", read_safetensors(tmp_path / "out"))
    listing = hpctrain.run("model", "config.ini").succeeded().stdout
    for init in ("out/model.safetensors", "foreign.safetensors"):
        config = configure({"model": {"name": model["name"], "init": init, "init_skip": skipped}})
        assert hpctrain.run("model", config).succeeded().stdout == listing


def test_unet_takes_a_norm_that_only_the_settings_tell(hpctrain, tmp_path, configure):
    write_hdf5(tmp_path / "d.h5", x=X, y=X[:, 0] > 0)
    config = configure({"model": {"name": "unet"}})
    hpctrain.train(config, "model.width=16", "model.depth=0", "model.norm=instance")
    assert "instancenorm" in hpctrain.run("model", config, "--set=model.init=out/model.safetensors").succeeded().stdout
    write_safetensors(tmp_path / "foreign.safetensors", read_safetensors(tmp_path / "out"))
    arguments = ["--weights=foreign.safetensors", "--set=model.depth=0"]
    hpctrain.run("predict", config, *arguments, "--output=p.h5", "--input=d.h5").refused(78, "model.norm")
    stated = hpctrain.predict(config, "d.h5", *arguments, "--set=model.norm=instance")
    np.testing.assert_array_equal(hpctrain.predict(config, "d.h5"), stated)


A, B = RANDOM.normal(size=(2, 3, 3))
SAVED_FORMS = {
    "DistributedDataParallel and compile": (
        "a b",
        {"_orig_mod.module.a.weight": A, "_orig_mod.module.b.weight": B},
        {},
    ),
    "a compiled part": ("a b", {"a._orig_mod.weight": A, "b.weight": B}, {}),
    "AveragedModel": ("a b", {"module.a.weight": A, "module.b.weight": B, "n_averaged": np.zeros(())}, {}),
    "layers called module": ("module.a module.b", {"module.module.a.weight": A, "module.module.b.weight": B}, {}),
    "tied": ("a b", {"module.a.weight": A}, {"module.b.weight": "module.a.weight", "format": "pt"}),
    "stored under its other name": ("a b", {"a.weight": A, "alias.weight": B}, {"b.weight": "alias.weight"}),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_weights_load_as_pytorch_users_save_them(hpctrain, tmp_path, form):
    names, tensors, metadata = SAVED_FORMS[form]
    write_safetensors(tmp_path / "w.safetensors", tensors, metadata)
    x = X[:, 0, 0, :3]
    write_hdf5(tmp_path / "d.h5", x=x, y=np.arange(24) % 2)
    config = write_config(
        tmp_path / "config.ini", BASE, {"layers": dict.fromkeys(names.split(), "linear 3 bias=false")}
    )
    second = A if form == "tied" else B
    found = hpctrain.predict(config, "d.h5", "--weights=w.safetensors", ranks=2)
    np.testing.assert_allclose(found, x @ A.T @ second.T, atol=1e-5)
    hpctrain.train(config, "model.init=w.safetensors", "optimizer.lr=0")
    np.testing.assert_allclose(read_safetensors(tmp_path / "out")[names.split()[1] + ".weight"], second, atol=1e-6)
