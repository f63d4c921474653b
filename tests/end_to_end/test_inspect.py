"""`hpctrain inspect` tells what files hold, and ends with a [data] section that trains as it is."""

import shlex

import h5py
import numpy as np
import pytest

from harness.inspection import CONV, MASKS, MLP, RANDOM, X, Y, keys_of, numbers, save, section_of, train_pasted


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
