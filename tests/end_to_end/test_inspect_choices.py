"""Which datasets, splits and statistics `hpctrain inspect` chooses."""

import h5py
import numpy as np
import pytest

from harness.formats import write_matlab, write_netcdf, write_newer_format
from harness.inspection import CONV, MASKS, MLP, RANDOM, X, Y, keys_of, numbers, save, section_of, train_pasted


def inspected(hpctrain, *files):
    result = hpctrain.run("inspect", *files).succeeded()
    assert "refuse" not in result.stderr
    return keys_of(result)


@pytest.mark.parametrize("held", ["val/2020/a.h5", "data-holdout.h5", "testset.h5"])
def test_held_out_files_count_in_no_statistic(hpctrain, tmp_path, held):
    """The held-out file is the largest, has other names too, and all are in a folder named like a test's."""
    (tmp_path / held).parent.mkdir(parents=True, exist_ok=True)
    save(tmp_path / held, {"x": np.tile(X, (3, 1, 1, 1)) + 999.0, "y": np.tile(Y, 3) + 0.5})
    save(tmp_path / "data-0.h5", {"x": X, "y": Y})
    (tmp_path / "data-1.h5").symlink_to(held)
    with h5py.File(tmp_path / "data-2.h5", "w") as file:
        file.update({name: h5py.ExternalLink(held, name) for name in "xy"})
    keys = inspected(hpctrain, tmp_path / "data-?.h5", tmp_path / held, "./data-0.h5")
    assert (keys["train"], keys["validation"]) == (f"{tmp_path.resolve()}/data-0.h5", f"{tmp_path.resolve()}/{held}")
    assert numbers(keys["mean"]) == pytest.approx(X.mean((0, 2, 3)), rel=1e-4)
    assert "loss" not in keys


def test_held_out_datasets_are_never_the_input(hpctrain, tmp_path):
    save(tmp_path / "a.h5", {"x": X[:4], "y": Y[:4], "x_val": X, "y_val": Y})
    keys = inspected(hpctrain, "a.h5")
    assert (keys["input"], keys["validation_input"]) == ("x", "x_val")
    write_newer_format(tmp_path / "train.h5", "x", X)
    save(tmp_path / "val.h5", {"x": X, "y": Y})
    assert "[data]" not in hpctrain.run("inspect", "train.h5", "val.h5").succeeded().stdout


@pytest.mark.parametrize("axes", ["NC", "NCHW", "NHWC"])
def test_each_channel_of_the_targets_has_its_statistics(hpctrain, tmp_path, axes):
    y = RANDOM.normal(size=(12, 6, 8, 2)) * [1e3, 1e-3] + [1e5, 0]
    y = y[:, :1, :1] if axes == "NC" else y
    save(tmp_path / "a.h5", {"x": X, "y": (y if axes == "NHWC" else y.transpose(0, 3, 1, 2)).squeeze()})
    result = hpctrain.run("inspect", "a.h5").succeeded()
    assert numbers(keys_of(result)["target_mean"]) == pytest.approx(y.mean((0, 1, 2)), rel=1e-4)
    assert numbers(keys_of(result)["target_std"]) == pytest.approx(y.std((0, 1, 2)), rel=1e-4)
    train_pasted(hpctrain, result, MLP if axes == "NC" else CONV)


@pytest.mark.parametrize(
    ("labels", "classes"), [((0, 255), None), ((0, 17, 53), "0, 17, 53"), ((0, 128, 255), "0, 128, 255")]
)
def test_labels_that_are_not_class_numbers(hpctrain, tmp_path, labels, classes):
    save(tmp_path / "a.h5", {"x": X, "y": RANDOM.choice(np.uint8(labels), MASKS.shape)})
    keys = inspected(hpctrain, "a.h5")
    assert (keys.get("classes"), keys.get("loss"), keys.get("ignore_index")) == (classes, None, None)


@pytest.mark.parametrize(
    "others",
    [
        {"x-coordinate": np.arange(12) / 7, "y-coordinate": np.arange(12) / 7},
        {"x": np.arange(12) / 7, "y": np.arange(12) ** 2, "t": np.arange(12)},
        dict(zip("XY", np.meshgrid(np.arange(12), np.arange(12)), strict=True)),
        {"mjd": 58000 + np.arange(12) ** 2, "x": np.tile(np.arange(12), (12, 12, 1))},
        {"grid/y": Y, "lat": Y, "time_bnds": np.ones((12, 2)), "index": Y, "steps": 6 * np.arange(12)},
    ],
)
def test_coordinates_are_not_data(hpctrain, tmp_path, others):
    save(tmp_path / "a.h5", {"u": RANDOM.normal(size=(12, 12, 12)), **others})
    result = hpctrain.run("inspect", "a.h5").succeeded()
    assert keys_of(result)["input"] == "u"
    assert "No dataset here has a target" in section_of(result)


def test_netcdf_variables_go_by_their_names_and_dimensions(hpctrain, tmp_path):
    def write(name, x, dimensions):
        aside = {"place": ("time", Y * 0.5), "when": ("time", Y * 1.0, {"units": "days since 2000-01-01"})}
        aside["land_mask"] = ("y x", MASKS[0].astype("u1"))
        write_netcdf(tmp_path / name, x=(dimensions, x, {"coordinates": "place"}), rain=("time", Y + 0.5), **aside)

    write("0.nc", X, "time level y x")
    write("1.nc", X.transpose(2, 3, 0, 1), "y x time level")
    result = hpctrain.run("inspect", "?.nc").succeeded()
    assert (keys_of(result)["input"], keys_of(result)["target"]) == ("x", "rain")
    assert numbers(keys_of(result)["mean"]) == pytest.approx(X.mean((0, 2, 3)), rel=1e-4)
    assert "24 samples of 3x6x8" in train_pasted(hpctrain, result)


@pytest.mark.parametrize(
    ("datasets", "key"),
    [
        ({"a": X[:, 0], "b": X[:, 1]}, "target"),
        ({"x": X, "mass": Y + 0.5, "spin": Y - 0.5}, "target"),
        ({"x": X[:, :, :4, :4], "y": Y}, "input_axes"),
        ({"x": X, "y": 20 + X[:, 0, 0, 0]}, "loss"),
        ({"x": RANDOM.normal(size=(80, 3)), "age": RANDOM.permutation(80)}, "loss"),
        ({"x": X, "y": 0.5 + 0 * Y}, "loss"),
    ],
)
def test_what_inspect_cannot_infer_is_reported(hpctrain, tmp_path, datasets, key):
    save(tmp_path / "a.h5", datasets)
    result = hpctrain.run("inspect", "a.h5").succeeded()
    assert "cannot tell" in section_of(result)
    assert key not in keys_of(result)


def test_a_matlab_matrix_needs_its_target(hpctrain, tmp_path):
    write_matlab(tmp_path / "a.mat", X=X[:, 0, 0] * 1.0, Y=Y[:, None] * 1.0)
    assert inspected(hpctrain, "a.mat")["input_axes"] == "CN"
    write_matlab(tmp_path / "a.mat", X=X[:8, 0, 0] * 1.0, Y=Y[:8, None] * 1.0)
    assert "input_axes" not in inspected(hpctrain, "a.mat")


def test_it_goes_on_past_a_dataset_in_a_newer_format(hpctrain, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", libver="earliest") as file:
        file.update({"x": X, "y": Y, "stamps": 2**60 + Y})
    write_newer_format(tmp_path / "a.h5", "extra", Y)
    result = hpctrain.run("inspect", "a.h5").succeeded()
    (warning,) = result.messages("warning")
    assert "dataset extra: it is in a newer format than the linked HDF5 " in warning
    train_pasted(hpctrain, result)


@pytest.mark.parametrize(
    ("train", "held", "whole"),
    [
        ("training_data_train", "training_data_val", None),
        ("test_run_train", "test_run_val", None),
        ("mnisttrain", "mnisttest", "all"),
        ("ECGTRAIN", "ECGTEST", None),
        ("train/train_0", "test/train_0", None),
        ("train", "val", "trainval"),
        ("trainval", "testimages", None),
        ("latest", "val", None),
    ],
)
def test_files_get_their_split_from_how_their_names_differ(hpctrain, tmp_path, train, held, whole):
    names = [f"{name}.h5" for name in (train, held, whole) if name]
    for place, name in enumerate(names):
        save(tmp_path / name, {"x": X + 999.0 * place, "y": Y})
    result = hpctrain.run("inspect", *names).succeeded()
    keys = keys_of(result)
    assert [keys["train"], keys["validation"]] == [f"{tmp_path.resolve()}/{name}" for name in names[:2]]
    assert numbers(keys["mean"]) == pytest.approx(X.mean((0, 2, 3)), rel=1e-4)
    assert (f"held-out samples: {whole}.h5" in section_of(result)) == bool(whole)


@pytest.mark.parametrize(("form", "train", "held"), [("{1}{0}", "train", "test"), ("{0}_{1}", "tr", "te")])
def test_only_the_training_part_of_a_file_is_taken(hpctrain, tmp_path, form, train, held):
    datasets = {"x": X, "y": Y}
    for name, values in (("x", X), ("y", Y)):
        datasets |= {form.format(name, train): values[:5], form.format(name, held): values[5:]}
    save(tmp_path / "a.h5", datasets)
    keys = inspected(hpctrain, "a.h5")
    found = [keys[key] for key in ("input", "target", "validation_input", "validation_target")]
    assert found == [form.format(name, role) for role in (train, held) for name in "xy"]


def test_values_along_another_axis_are_no_target(hpctrain, tmp_path):
    save(tmp_path / "a.h5", {"flow": X[:, 0, 0], "elevation": RANDOM.normal(size=8)})
    write_netcdf(tmp_path / "b.nc", t2m=("time lat lon", X[:, 0]), gw=("lat", RANDOM.normal(size=6)))
    save(tmp_path / "c.h5", {"entry/data": X, "entry/energy": Y + 0.5})
    with h5py.File(tmp_path / "c.h5", "a") as file:
        file["entry"].attrs.update(NX_class="NXdata", axes=["energy", ".", ".", "."])
    save(tmp_path / "d.h5", {"u": X[:, 0, 0], "x": RANDOM.random(8), "y": RANDOM.random(8)})
    assert inspected(hpctrain, "b.nc")["target"] == "t2m"
    for name in ("a.h5", "c.h5", "d.h5"):
        assert "No dataset here has a target" in section_of(hpctrain.run("inspect", name).succeeded())
    save(tmp_path / "a.h5", {"grid": X, "y": Y})
    assert inspected(hpctrain, "a.h5")["input"] == "grid"


def test_a_missing_label_is_reported(hpctrain, tmp_path):
    save(tmp_path / "a.h5", {"x": X[:, 0], "y": Y[1:]})
    result = hpctrain.run("inspect", "a.h5").succeeded()
    assert "x is (12, 6, 8), but y is (11)" in section_of(result)
    assert "target" not in keys_of(result)


def test_the_alternative_interpretation_of_the_targets_is_named(hpctrain, tmp_path):
    for top in (1, 255):
        save(tmp_path / f"{top}.h5", {"x": X, "y": np.uint8(top) * MASKS})
    result = hpctrain.run("inspect", "1.h5", "255.h5").succeeded()
    assert "cannot tell what 255 is" in section_of(result)
    assert "ignore_index" not in keys_of(result)
    save(tmp_path / "a.h5", {"x": X, "y": Y})
    assert "If they are amounts" in section_of(hpctrain.run("inspect", "a.h5").succeeded())


def test_each_of_many_channels_has_its_statistics(hpctrain, tmp_path):
    x = 1e9 + RANDOM.normal(size=(6, 15000)) / 1000
    x[0, 0], x[0, 1] = np.nan, np.inf
    save(tmp_path / "a.h5", {"x": x, "y": Y[:6]})
    result = hpctrain.run("inspect", "a.h5").succeeded()
    assert numbers(keys_of(result)["std"])[1:] == pytest.approx(x[:, 2:].std(0), rel=1e-3)
    assert len(section_of(result)) < 1 << 20
    assert not result.messages("warning")


def test_a_channel_of_huge_integers_is_not_called_infinite(hpctrain, tmp_path):
    save(tmp_path / "a.h5", {"x": [[2**53 + 1, 1], [2, 3]], "y": [0, 1]})
    assert "integers beyond 2^53" in section_of(hpctrain.run("inspect", "a.h5").succeeded())
