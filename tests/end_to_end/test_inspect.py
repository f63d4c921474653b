"""`hpctrain inspect` tells what files hold, and ends with a [data] section that trains as it is."""

import re
import shlex

import h5py
import numpy as np
import pytest

from harness.files import read_metrics
from harness.formats import write_matlab, write_netcdf, write_newer_format

RANDOM = np.random.default_rng(0)
X = (RANDOM.integers(0, 80, (12, 3, 6, 8)) * np.array([1, 2, 3]).reshape(3, 1, 1)).astype(np.uint8)
Y = np.arange(12) % 5 % 3
MASKS = RANDOM.integers(0, 2, (12, 6, 8)).astype(bool)
MLP = "[model]\nname = mlp\n"
CONV = "[layers]\nconv = conv 2 kernel=1\n"


def save(path, datasets, attributes=None, options=None, **file_options):
    """`options` are for the first dataset, and `attributes` for all."""
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w", **file_options) as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **options or {}).attrs.update(attributes or {})
            options = None


def section_of(result):
    return result.stdout[result.stdout.index("\n[data]\n") :]


def keys_of(result):
    return dict(re.findall(r"^(\w+) = (.*)", section_of(result), re.MULTILINE))


def numbers(text):
    return [float(word) for word in text.split(", ")]


def train_pasted(hpctrain, result, model=MLP):
    """From another folder. Gives the log."""
    config = hpctrain.folder / "elsewhere/config.ini"
    config.parent.mkdir()
    config.write_text(f"{section_of(result)}{model}[train]\nbatch = 6\n[output]\ndir = out\n")
    log = hpctrain.train(config).stdout
    assert 0 < read_metrics(config.parent / "out", "step")[-1]["loss"] < 5
    return log


def shards(folder):
    for name, rows in (
        ("train-1", slice(5)),
        ("train-2", slice(5, 5)),
        ("train-10", slice(5, None)),
        ("val", slice(4)),
    ):
        save(folder / f"{name}.h5", {"images": X[rows], "index": np.arange(12)[rows], "labels": Y[rows]})
    return {"train": f"{folder}/train-*.h5", "validation": f"{folder}/val.h5", "input": "images", "target": "labels"}


def matlab(x, axes):
    def write(folder):
        datasets = {"X": x.astype(float), "Y": Y[None] + 1.0, "rate": [[50.0]]}
        save(folder / "a.h5", datasets, {"MATLAB_class": np.bytes_("double")}, userblock_size=512)
        return {"input": "X", "target": "Y", "input_axes": axes}

    return write


def netcdf(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file.attrs["_NCProperties"] = np.bytes_("version=2")
        packed = file.create_dataset("t2m", data=2 * X.astype("i2") - 20, compression="gzip", shuffle=True)
        packed.attrs.update({"scale_factor": [0.5], "add_offset": [10.0], "_FillValue": np.int16([-999])})
        file["rain"] = 3000 + 500.5 * Y
        for axis, name in enumerate(("time", "level", "lat", "lon")):
            file[name] = np.arange(X.shape[axis], dtype=float)
            file[name].make_scale(name)
            packed.dims[axis].attach_scale(file[name])
    return {"input": "t2m", "target": "rain", "loss": "mse"}


def like_deepcam(folder):
    for row in range(12):
        save(folder / f"{row}.h5", {"climate/data": X[row].transpose(1, 2, 0), "climate/labels_0": MASKS[row]})
    return {"train": f"{folder}/*.h5", "input_axes": "HWC", "target": "climate/labels_0"}


def like_cosmoflow(folder):
    for row in range(12):
        values = RANDOM.normal(size=3)
        save(folder / f"universe_{row}.h5", {"full": X[row], "physPar": 9 * values, "unitPar": values})
    return {"input_axes": "CHW", "target": "unitPar", "loss": "mse"}


def both_splits_in_one_file(folder):
    save(folder / "a.h5", {"x_test": X[:5], "x_train": X, "y_test": Y[:5], "y_train": Y}, None, {"compression": "lzf"})
    return {"input": "x_train", "target": "y_train", "validation_input": "x_test", "validation_target": "y_test"}


def targets_apart(folder):
    save(folder / "scan[1], #2.h5", {"x": X.astype(">f2")})
    save(folder / "truth.h5", {"y": Y.reshape(-1, 1, 1, 1)})
    return {"train_targets": f"{folder}/truth.h5"}


@pytest.mark.parametrize(
    "write",
    [
        shards,
        pytest.param(matlab(X.T, "WHCN"), id="matlab-samples-first"),
        pytest.param(matlab(X.transpose(0, 1, 3, 2), "NCWH"), id="matlab-samples-last"),
        netcdf,
        like_deepcam,
        like_cosmoflow,
        both_splits_in_one_file,
        targets_apart,
    ],
)
def test_the_suggested_data_section_trains_unedited(hpctrain, tmp_path, write):
    wanted = write(tmp_path.resolve())
    result = hpctrain.run("inspect", *sorted(path.name for path in tmp_path.glob("*.h5"))).succeeded()

    keys = keys_of(result)
    assert {key: keys.get(key) for key in wanted} == wanted, result
    assert "refuse" not in result.stderr
    assert numbers(keys["mean"]) == pytest.approx(X.mean((0, 2, 3)), rel=1e-4)
    assert numbers(keys["std"]) == pytest.approx(X.std((0, 2, 3)), rel=1e-4)
    assert "12 samples of 3x6x8" in train_pasted(hpctrain, result, CONV if write is like_deepcam else MLP)


def with_holes(mark, dtype):
    return np.where(X[:, 0] < 9, mark, X[:, 1].astype(int) % 3).astype(dtype)


@pytest.mark.parametrize(
    ("y", "attributes", "wanted", "model"),
    [
        (Y, {}, {}, "convnet"),
        (np.where(Y == 2, -1, Y), {}, {"ignore_index": "-1"}, "convnet"),
        (2 * (Y % 2) - 1, {}, {}, "convnet"),
        (X[:, 0, 0, :5] > 40, {}, {"loss": "bce"}, "convnet"),
        (np.eye(3)[Y], {}, {"loss": "cross_entropy"}, "convnet"),
        (MASKS, {}, {}, "unet"),
        (255 * MASKS.astype("u1"), {}, {}, "unet"),
        (with_holes(255, "u1"), {}, {"ignore_index": "255"}, "unet"),
        (with_holes(-100, "f4"), {}, {"ignore_index": "-100"}, "unet"),
        (with_holes(-127, "i1"), {"_FillValue": np.int8(-127)}, {"ignore_index": "-1"}, "unet"),
        (X > 60, {}, {"loss": "bce"}, "unet"),
        (X[:, :2] / 7, {}, {"loss": "mse"}, "unet"),
    ],
)
def test_the_suggested_loss_and_model_train(hpctrain, tmp_path, y, attributes, wanted, model):
    save(tmp_path / "a.h5", {"x": X, "y": y})
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["y"].attrs.update(attributes)
    result = hpctrain.run("inspect", "a.h5").succeeded()
    assert {key: value for key, value in keys_of(result).items() if key in ("loss", "ignore_index")} == wanted
    assert section_of(result).endswith(f"# [model]\n# name = {model}\n")
    assert not result.messages("warning")
    train_pasted(hpctrain, result, f"[model]\nname = {model}\n")


def test_it_lists_everything_once_under_a_launcher(hpctrain, tmp_path):
    save(tmp_path / "source.h5", {"x": X})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("raw/x", data=X.astype(">i2"), chunks=(2, 3, 6, 8), compression="gzip", fletcher32=True)
        file["raw/y"] = Y
        file["names\x1b"] = ["one", "two"]
        file["records"] = np.zeros(12, "i4,f4")
        file.create_dataset("unwritten", (4, 5), "f4")
        file["soft"] = h5py.SoftLink("/raw/x")
        file["outside"] = h5py.ExternalLink("source.h5", "/x")
        file["dangling"] = h5py.ExternalLink("gone.h5", "/x")
        for name, source in (("virtual", "source.h5"), ("void", "lost.h5")):
            layout = h5py.VirtualLayout(X.shape, X.dtype)
            layout[:] = h5py.VirtualSource(source, "x", X.shape)
            file.create_virtual_dataset(name, layout)
    result = hpctrain.run("inspect", "a.h5", ranks=2).succeeded()

    for line in (
        "raw  group",
        "raw/x  (12, 3, 6, 8) int16 big-endian, 6 chunks of (2, 3, 6, 8), gzip, fletcher32",
        "class counts: 0: 5, 1: 5, 2: 2",
        "names?  (2) text",
        "records  (12) compound",
        "dataset records: it holds a compound type",
        "dataset unwritten: the data at (0, 0) was never written",
        "soft  link to /raw/x",
        " link to source.h5:/x",
        "dangling  broken link to gone.h5:/x",
        "sources: source.h5:x",
        "its source lost.h5",
        "input = raw/x",
    ):
        assert result.stdout.count(line) == 1, f"{line}\n{result}"
    assert result.stdout.count(f"channel 2: {X[:, 2].min()} to {X[:, 2].max()}, mean {X[:, 2].mean():g}") == 3
    assert "sampled" not in result.stdout
    assert not result.messages("warning")


def test_ambiguous_axes_are_listed(hpctrain, tmp_path):
    save(tmp_path / "a.h5", {"x": X[:, :, :4, :4], "y": Y})
    section = section_of(hpctrain.run("inspect", "a.h5").succeeded())
    assert "are ambiguous" in section
    assert "NCHW: 12 samples a file, of 3 channels on 4x4" in section
    assert "NHWC: 12 samples a file, of 4 channels on 3x4" in section

    save(tmp_path / "a.h5", {"x": X, "y": Y})
    assert "are ambiguous" not in section_of(hpctrain.run("inspect", "a.h5").succeeded())


def test_small_datasets_are_read_from_all_files_and_large_ones_are_sampled(hpctrain, tmp_path):
    for number in range(70):
        save(tmp_path / f"run-{number}/part.h5", {"x": X[:2], "y": [1 + number % 2, 9 if number == 69 else 1]})
    save(tmp_path / "other.h5", {"labels": np.zeros((5, 1 << 20), "u1")})
    result = hpctrain.run("inspect", "run-*/part.h5", "other.h5").succeeded()
    assert result.stdout.count("sampled:") == 1
    assert "140 samples" in result.stdout
    assert keys_of(result)["classes"] == "1, 2, 9"
    assert keys_of(result)["train"] == f"{tmp_path.resolve()}/run-*/part.h5"


def test_a_glob_takes_in_no_file_that_was_not_named(hpctrain, tmp_path):
    for number in range(3):
        save(tmp_path / f"a{number}.h5", {"x": X, "y": Y})
    assert "24 samples" in hpctrain.run("inspect", "a0.h5", "a2.h5").succeeded().stdout


@pytest.mark.parametrize("marked", [False, True])
def test_the_section_works_round_missing_values(hpctrain, tmp_path, marked):
    x = X.astype("f4")
    x[7, 1, 2, 3] = -999 if marked else np.nan
    x = np.insert(x, 2, np.inf, axis=1)
    save(tmp_path / "a.h5", {"x": x, "y": Y}, {"_FillValue": -999} if marked else {})
    result = hpctrain.run("inspect", "a.h5").succeeded()
    assert " 1 NaN, infinite or missing" in result.stdout
    assert keys_of(result)["channels"] == "0, 1, 3"
    present = np.ma.masked_where(~(x[:, [0, 1, 3]] >= 0), x[:, [0, 1, 3]])
    assert numbers(keys_of(result)["fill"]) == pytest.approx(present.mean((0, 2, 3)).tolist(), rel=1e-4)
    train_pasted(hpctrain, result)


def test_the_pack_command_suggested_for_a_slow_layout_works(hpctrain, tmp_path):
    x = np.tile(X, (4, 1, 1, 1))
    save(tmp_path / "it's.h5", {"a b": x, "y": np.tile(Y, 4)}, None, {"chunks": (24, 1, 3, 4), "compression": "gzip"})
    (warning,) = hpctrain.run("inspect", "it's.h5").succeeded().messages("warning")
    assert "12 chunks, which hold 24 samples" in warning

    hpctrain.run(*shlex.split(warning.splitlines()[-1])[1:]).succeeded()
    assert not hpctrain.run("inspect", "packed/train-000.h5").succeeded().messages("warning")
    with h5py.File(tmp_path / "packed/train-000.h5") as file:
        assert np.array_equal(file["x"], x)


def test_it_says_why_there_is_nothing_to_train_on(hpctrain, tmp_path):
    save(tmp_path / "text.h5", {"notes": ["a", "b"]})
    assert "No dataset here can be trained on" in hpctrain.run("inspect", "text.h5").succeeded().stdout
    save(tmp_path / "inputs.h5", {"x": X})
    assert "No dataset here has a target" in section_of(hpctrain.run("inspect", "inputs.h5").succeeded())
    save(tmp_path / "a0.h5", {"x": X, "y": Y})
    save(tmp_path / "a1.h5", {"x": X[..., :7], "y": Y})
    (warning,) = hpctrain.run("inspect", "a?.h5").succeeded().messages("warning")
    assert "would refuse" in warning
    assert "a1.h5" in warning


def test_damaged_files_are_refused(hpctrain, tmp_path):
    save(tmp_path / "good.h5", {"x": X, "y": Y}, None, {"chunks": (3, 3, 6, 8), "compression": "gzip"})
    whole = (tmp_path / "good.h5").read_bytes()
    with h5py.File(tmp_path / "good.h5") as file:
        chunk = file["x"].id.get_chunk_info(2).byte_offset
    for damaged, words in (
        (b"x,y\n1,2\n", ["not an HDF5 file"]),
        (whole[:-100], ["truncated"]),
        (whole[: chunk + 20] + bytes(8) + whole[chunk + 28 :], ["dataset x, row 6"]),
        (whole.replace(b"SNOD", b"xxxx"), ["damaged"]),
        (whole.replace(b"TREE\x01", b"xxxx\x01"), ["damaged"]),
    ):
        (tmp_path / "other.h5").write_bytes(damaged)
        result = hpctrain.run("inspect", "good.h5", "other.h5")
        result.refused(65, "other.h5", *words)
        assert not result.stdout
    hpctrain.run("inspect", "absent.h5").refused(65, "absent.h5", "No such file")
    hpctrain.run("inspect").refused(64, "FILE")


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
