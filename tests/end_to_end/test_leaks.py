"""Held-out data is never trained on, and scores are compared only in the same units."""

import os

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, write_config, write_hdf5, write_safetensors
from harness.formats import write_netcdf
from harness.runs import approx_record

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(40, 6)), np.arange(40) % 2
BASE = {"data": {"train": "a.h5"}, "layers": {"fc": "linear 2"}, "train": {"batch": 8}, "output": {"dir": "out"}}
FRACTION = {"data": {"validation_fraction": 0.25}}


def write_view(path, *pieces, source="a.h5"):
    """A virtual x of those rows of the source's, with labels of its own."""
    with h5py.File(path.parent / source) as file:
        whole = h5py.VirtualSource(source, "x", file["x"].shape)
    parts = [whole[piece] for piece in pieces]
    layout, first = h5py.VirtualLayout((sum(part.shape[0] for part in parts), 6), "f8"), 0
    for part in parts:
        layout[first : first + part.shape[0]] = part
        first += part.shape[0]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = np.arange(first) % 2


@pytest.fixture
def configure(tmp_path):
    write_hdf5(tmp_path / "a.h5", x=X, y=Y, other=X + 1, alias=h5py.SoftLink("x"))
    write_hdf5(tmp_path / "b.h5", x=X + 2, y=Y)
    write_hdf5(tmp_path / "external.h5", x=h5py.ExternalLink("a.h5", "x"), y=Y)
    os.symlink("a.h5", tmp_path / "soft.h5")
    os.link(tmp_path / "a.h5", tmp_path / "hard.h5")
    for name, pieces in {
        "head": [np.s_[:30]],
        "tail": [np.s_[30:]],
        "overlap": [np.s_[29:]],
        "even": [np.s_[::2]],
        "odd": [np.s_[1::2]],
        "twice": [np.s_[:10], np.s_[9:20]],
    }.items():
        write_view(tmp_path / f"{name}.h5", *pieces)
    write_view(tmp_path / "nested.h5", np.s_[:2], source="overlap.h5")
    write_view(tmp_path / "nested-apart.h5", np.s_[1:], source="overlap.h5")
    return lambda *changes: write_config(tmp_path / "config.ini", BASE, *changes)


@pytest.mark.parametrize(
    "data",
    [
        {"train": "[ab].h5", "validation": "b.h5"},
        {"validation": "soft.h5"},
        {"validation": "hard.h5"},
        {"validation": "external.h5"},
        {"validation": "a.h5", "validation_input": "/alias"},
        {"validation": "tail.h5"},
        {"train": "head.h5", "validation": "overlap.h5"},
        {"train": "head.h5", "validation": "nested.h5"},
        {"train": "even.h5", "validation": "tail.h5"},
        {"train": "a.h5, b.h5, soft.h5", "validation_fraction": 0.1},
        {"train": "head.h5, overlap.h5", "validation_fraction": 0.1},
        {"train": "twice.h5", "validation_fraction": 0.1},
    ],
    ids=lambda data: " ".join(map(str, data.values())),
)
def test_the_same_sample_is_not_both_trained_on_and_held_out(hpctrain, tmp_path, configure, data):
    hpctrain.run(configure({"data": data})).refused(
        78, "twice" if "validation_fraction" in data else "in common", ".h5"
    )
    assert not (tmp_path / "out/metrics.jsonl").exists()


@pytest.mark.parametrize(
    "data",
    [
        {"validation": "a.h5", "validation_input": "other"},
        {"train": "head.h5", "validation": "tail.h5"},
        {"train": "head.h5", "validation": "nested-apart.h5"},
        {"train": "even.h5", "validation": "odd.h5"},
        {"train": "even.h5, odd.h5", "validation_fraction": 0.1},
        {"train": "a.h5, a.h5", "validation": "b.h5", "validation_targets": "a.h5"},
    ],
    ids=lambda data: " ".join(map(str, data.values())),
)
def test_other_samples_of_the_same_files_are_no_leak(hpctrain, configure, data):
    hpctrain.run("check", configure({"data": data})).succeeded()


def test_a_static_field_in_every_sample_is_no_leak(hpctrain, tmp_path, configure):
    layout = h5py.VirtualLayout((40, 12), "f8")
    layout[:, 6:] = h5py.VirtualSource("a.h5", "x", X.shape)
    for row in range(40):
        layout[row, :6] = h5py.VirtualSource("b.h5", "x", X.shape)[0]
    with h5py.File(tmp_path / "stacked.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = Y
    hpctrain.run("check", configure(FRACTION, {"data": {"train": "stacked.h5"}}), ranks=2).succeeded()


def test_evaluate_may_score_the_training_data(hpctrain, configure):
    config = configure(FRACTION)
    hpctrain.train(config)
    assert hpctrain.evaluate(config, "--set=data.validation=a.h5")["samples"] == 40


def test_a_test_set_is_not_scored_against_the_validation_targets(hpctrain, tmp_path, configure):
    write_hdf5(tmp_path / "b.h5", x=X[:9] + 2, y=Y[:9])
    write_hdf5(tmp_path / "labels.h5", y=1 - Y[:9])
    config = configure({"data": {"validation": "b.h5", "validation_targets": "labels.h5"}})
    hpctrain.train(config)
    accuracy = hpctrain.evaluate(config)["accuracy"]
    assert hpctrain.evaluate(config, "--set=data.validation=b.h5")["accuracy"] == pytest.approx(1 - accuracy)


def test_a_time_series_holds_out_its_end(hpctrain, tmp_path, configure, device):
    steps = np.arange(40.0)[:, None] * np.ones(6)
    for number, part in enumerate((steps[:33], steps[33:])):
        write_netcdf(tmp_path / f"t-{number}.nc", x=("time station", part), y=("time station", 0 * part))
    write_safetensors(tmp_path / "same.safetensors", {"fc.weight": np.eye(6)})
    unchanging = {
        "layers": {"fc": "linear 6 bias=false"},
        "model": {"init": "same.safetensors"},
        "optimizer": {"lr": 0},
    }
    config = configure(
        FRACTION, unchanging, {"data": {"train": "t-*.nc"}, "train": {"loss": "l1", "batch": 30, "precision": "fp32"}}
    )
    hpctrain.train(config, ranks=2, device=device)
    assert read_metrics(tmp_path / "out", "step")[0]["loss"] == pytest.approx(steps[:30].mean())
    assert read_metrics(tmp_path / "out", "validation")[0]["mae"] == pytest.approx(steps[30:].mean())
    hpctrain.train(config, "output.dir=spread", "data.validation_split=spread")
    spread = read_metrics(tmp_path / "spread", "validation")[0]["mae"]
    assert spread == pytest.approx(steps.mean(), abs=2)
    assert hpctrain.evaluate(config, "--set=output.dir=spread")["mae"] == pytest.approx(spread)


def test_weights_are_not_scored_or_tuned_on_a_split_that_has_shifted(hpctrain, tmp_path, configure):
    config = configure(FRACTION)
    hpctrain.train(config)
    logged = read_metrics(tmp_path / "out", "validation")[-1]
    write_hdf5(tmp_path / "more.h5", x=X[:14] + 3, y=Y[:14])
    for change in ("validation_fraction=0.5", "validation_split=tail", "train=a.h5,more.h5"):
        hpctrain.run("evaluate", config, f"--set=data.{change}").refused(78, "were trained on", "data.validation=")
        tuning = ["--set=output.dir=tuned", "--set=model.init=out/model.safetensors", f"--set=data.{change}"]
        hpctrain.run("check", config, *tuning, ranks=2).refused(78, "model.init", "were trained on")
    for files in ("b.h5,a.h5", "a.h5,b.h5"):
        hpctrain.run("evaluate", config, f"--set=data.train={files}").refused(78, "not hold out the same")
    for change in ("train=a.h5", "train=b.h5"):
        hpctrain.run("check", config, *tuning[:2], f"--set=data.{change}").succeeded()
    write_hdf5(tmp_path / "part-0.h5", x=X[:7], y=Y[:7])
    write_hdf5(tmp_path / "part-1.h5", x=X[7:], y=Y[7:])
    assert hpctrain.evaluate(configure({"data": {"train": "part-*.h5"}})) == approx_record(logged, rel=1e-5)
    hpctrain.run(configure(), "--fresh").succeeded()
    hpctrain.run("evaluate", configure(FRACTION)).refused(78, "10 of the 10 samples")


def test_a_sweep_never_ranks_scores_in_different_units(hpctrain, tmp_path, configure):
    smoothing = configure(FRACTION, {"sweep": {"train.label_smoothing": "0 | 0.2"}})
    hpctrain.run(smoothing, ranks=2).refused(78, "train.label_smoothing", "sweep.metric", "accuracy")
    assert not (tmp_path / "out/sweep.json").exists()
    hpctrain.train(smoothing, "sweep.metric=accuracy")
    scaled = {
        "layers": {"fc": "linear 1"},
        "train": {"loss": "mse"},
        "sweep": {"data.target_std": "1 | 10", "metric": "mae"},
    }
    hpctrain.run(configure(FRACTION, scaled), "--fresh").refused(78, "data.target_std", "one value")
