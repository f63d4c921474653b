"""What netCDF, MATLAB and others say of an array is followed. netCDF4-python is the oracle for missing values."""

import json
import warnings

import h5py
import netCDF4
import numpy as np
import pytest

from harness.files import read_safetensors, write_config, write_hdf5, write_safetensors
from harness.formats import write_matlab, write_netcdf, write_newer_format

FILL = -77
RANDOM = np.random.default_rng(0)
FIELD = RANDOM.normal(size=(6, 6, 6)).astype("f4")
TABLE = np.arange(1, 25).reshape(8, 3)


@pytest.fixture
def identity(hpctrain, tmp_path):
    """Runs a command on the files d*, with a model that gives back its inputs."""

    def run(command, width=3, spatial_axes=0, ranks=None, **data):
        weight = np.eye(width, dtype="f4").reshape(width, width, *[1] * spatial_axes)
        write_safetensors(tmp_path / "one.safetensors", {"same.weight": weight})
        layer = f"conv {width} kernel=1" if spatial_axes else f"linear {width}"
        sections = {
            "data": {"train": "unused.h5", "validation": "d*", **data},
            "layers": {"same": f"{layer} bias=false"},
            "train": {"loss": "mse", "precision": "fp32"},
        }
        config = write_config(tmp_path / "config.ini", sections)
        words = ("--input", "d*", "--output", "p.h5") if command == "predict" else ()
        return hpctrain.run(command, config, "--weights", "one.safetensors", *words, ranks=ranks)

    return run


@pytest.fixture
def seen(identity, tmp_path):
    """The inputs as the model gets them."""

    def run(*sizes, **data):
        identity("predict", *sizes, **data).succeeded()
        with h5py.File(tmp_path / "p.h5") as file:
            return file["predictions"][...]

    return run


def error_of(result):
    return json.loads(result.succeeded().stdout)["loss"]


def draw_variable(random):
    kind = np.dtype(random.choice(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]))
    values = random.integers(0 if kind.kind == "u" else -9, 10, (8, 3)).astype(kind)
    present = values.flatten()
    choices = {
        "_FillValue": present[0],
        "missing_value": present[1 : random.integers(2, 7)],
        "valid_range": np.sort(present[7:9]) if random.random() < 0.7 or kind.kind == "f" else [0.5, 4.5],
        "valid_min": present.min() + kind.type(2),
        "valid_max": present.max(initial=2) - kind.type(2),
        "scale_factor": 0.25,
        "add_offset": 100.0,
    }
    attributes = {name: value for name, value in choices.items() if random.random() < 0.3}
    if kind.itemsize > 1:
        values[-1, -1] = attributes.get("_FillValue", netCDF4.default_fillvals[kind.str[1:]])
    # Without a mark of their own, netCDF4 fails to mask these.
    if kind == "i1" and "_FillValue" in attributes:
        attributes["_Unsigned"] = "true"
    return "n c", values, attributes


def test_missing_values_are_those_that_netcdf4_masks(seen, tmp_path):
    random = np.random.default_rng(1)
    wanted = []
    for number in range(150):
        write_netcdf(path := tmp_path / f"d{number}.nc", x=draw_variable(random))
        with netCDF4.Dataset(path) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            wanted.append(np.ma.filled(file["x"][:].astype(float), FILL))
        if number % 3 == 0:
            with h5py.File(path, "a") as file:
                del file.attrs["_NCProperties"]
    np.testing.assert_array_equal(seen(fill=FILL, ranks=2), np.concatenate(wanted))


def test_what_was_never_written_is_missing(seen, identity, tmp_path):
    with netCDF4.Dataset(tmp_path / "d0.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("c", 3)
        file.createVariable("time", "i4", "time")[:] = np.arange(8)
        variable = file.createVariable("x", "i2", ("time", "c"), chunksizes=(2, 2), zlib=True)
        variable[0], variable[4, :2] = TABLE[0], TABLE[4, :2]
        first = variable[:].filled(FILL)
    with h5py.File(tmp_path / "d1.h5", "w") as file:
        file.create_dataset("x", (8, 3), "f4", chunks=(2, 3), fillvalue=-999)[:3] = TABLE[:3]
    np.testing.assert_array_equal(seen(fill=FILL), [*first, *np.where(TABLE < 10, TABLE, FILL)])
    identity("predict").refused(65, "d0.nc, dataset x, row 1", "missing value", "data.fill")

    with h5py.File(tmp_path / "d1.h5", "w") as file:
        file.create_dataset("x", (8, 3), "f4", chunks=(2, 3))[:3] = TABLE[:3]
    identity("predict", fill=FILL).refused(65, "d1.h5, dataset x, row 4", "never written")


def test_missing_value_markers_are_rounded_to_the_type_and_mask_nothing_else(seen, tmp_path):
    write_hdf5(tmp_path / "d0.h5", {"missing_value": 0.1}, x=np.float16([[0.1, 1, 2]]))
    write_hdf5(tmp_path / "d1.h5", {"missing_value": 1e20, "valid_max": 0.1}, x=np.float32([[-1, 0.1, 1e20]]))
    write_hdf5(tmp_path / "d2.h5", x=np.uint16([[65535, 0, 1]]))
    write_netcdf(tmp_path / "d3.nc", x=("n c", np.uint8([[255, 0, 1]])))
    write_netcdf(tmp_path / "d4.nc", x=("n c", np.int8([[-1, -56, -55]]), {"_Unsigned": "true", "valid_max": -56}))
    wanted = [[FILL, 1, 2], [-1, 0.1, FILL], [65535, 0, 1], [255, 0, 1], [FILL, 200, FILL]]
    np.testing.assert_array_equal(seen(fill=FILL), np.float32(wanted))


def test_basic_conventions_ignore_a_wrong_valid_range(seen, identity, tmp_path):
    write_netcdf(tmp_path / "d.nc", x=("n c", TABLE.astype("i2"), {"valid_range": [0, 5], "missing_value": 7}))
    identity("predict").refused(65, "row 1", "0 to 5", "data.conventions = basic")
    np.testing.assert_array_equal(seen(fill=FILL, conventions="basic"), np.where(TABLE == 7, FILL, TABLE))


def test_an_index_is_not_used_under_other_conventions(hpctrain, tmp_path):
    for number in range(40):
        write_hdf5(tmp_path / f"d{number}.h5", {"valid_max": 5}, x=TABLE, y=np.arange(8) % 2)
    sections = {"data": {"train": "d*"}, "layers": {"fc": "linear 2"}, "train": {"max_steps": 1}}
    config = write_config(tmp_path / "config.ini", sections)
    hpctrain.train(config, "data.conventions=basic", "output.dir=first")
    (tmp_path / "second").mkdir()
    (tmp_path / "first/.train-index").rename(tmp_path / "second/.train-index")
    hpctrain.run(config, "--set=output.dir=second").refused(65, "valid range")


def test_each_kept_channel_has_its_fill(seen, identity, tmp_path):
    write_hdf5(tmp_path / "d.h5", x=np.float16([[np.nan, np.nan, 3], [1, np.inf, np.nan]]))
    np.testing.assert_array_equal(seen(2, channels="2, 0", fill="1e5, 9"), [[3, 9], [1e5, 1]])
    scaled = seen(2, channels="2, 0", fill="mean", scale=0.5, transform="log1p", mean="2, 3", std=2)
    np.testing.assert_allclose(scaled, [[np.log(2.5) / 2 - 1, 0], [0, np.log(1.5) / 2 - 1.5]], atol=1e-6)
    identity("predict", 2, channels="2, 0", fill="1, 2, 3").refused(78, "data.fill has 3 values", "2 channels")


def test_missing_labels_are_ignored(hpctrain, tmp_path):
    write_netcdf(tmp_path / "d.nc", x=("n c", TABLE / 9), y=("n", np.int64([0, 1] * 3 + [2 - 2**63, 0])))
    write_hdf5(tmp_path / "e.h5", x=TABLE / 9, y=[0, 1] * 3 + [-1, 0])
    config = write_config(tmp_path / "config.ini", {"data": {"train": "d.nc"}, "layers": {"fc": "linear 2"}})
    assert "12.5% of the training targets are missing" in hpctrain.train(config, "output.dir=d.out").stdout
    hpctrain.train(config, "train.ignore_index=-1", "data.train=e.h5", "output.dir=e.out")
    assert np.array_equal(*(read_safetensors(folder)["fc.weight"] for folder in tmp_path.glob("*.out")))


def write_virtual(folder, sources, places, attributes=None, dtype="i2"):
    layout = h5py.VirtualLayout(TABLE.shape, dtype)
    for number, (packing, place) in enumerate(zip(sources, places, strict=True)):
        write_netcdf(folder / f"s{number}.nc", x=("n c", TABLE[place].astype("i2"), packing))
        layout[place] = h5py.VirtualSource(f"s{number}.nc", "x", TABLE[place].shape)
    with h5py.File(folder / "d.h5", "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=-5).attrs.update(attributes or {})


@pytest.mark.parametrize("places", [np.s_[:3, 3:7], np.s_[::2, 1::4], (np.s_[:, :1], np.s_[2:, 1:])])
def test_each_source_of_a_virtual_dataset_has_its_own_packing(seen, tmp_path, places):
    write_virtual(tmp_path, [{"scale_factor": 0.5, "_FillValue": 1}, {"add_offset": 100, "valid_max": 17}], places)
    wanted = np.full(TABLE.shape, float(FILL))
    wanted[places[0]] = np.where(TABLE == 1, FILL, TABLE / 2)[places[0]]
    wanted[places[1]] = np.where(TABLE > 17, FILL, TABLE + 100)[places[1]]
    np.testing.assert_array_equal(seen(fill=FILL), wanted)


def test_attributes_copied_to_a_virtual_dataset_apply_once(seen, identity, tmp_path):
    half = {"scale_factor": 0.5}
    write_virtual(tmp_path, [half, half], np.s_[:3, 3:], half, "f4")
    np.testing.assert_array_equal(seen(), TABLE / 2)
    write_virtual(tmp_path, [half, {"scale_factor": 2}], np.s_[:3, 3:], half)
    identity("predict").refused(65, "s1.nc", "another scale_factor")
    write_virtual(tmp_path, [half, half], np.s_[:3, 3:], dtype="u1")
    identity("predict").refused(65, "s0.nc", "uint8 cannot hold")


def test_dimensions_are_matched_by_name(seen, identity, tmp_path):
    for number, (x, y) in enumerate([("tab", "tba"), ("bta", "abt"), ("tba", "tab")]):
        names = {"t": "time", "a": "y", "b": "x"}
        stored = [(" ".join(map(names.get, axes)), np.einsum(f"tab->{axes}", FIELD)) for axes in (x, y)]
        write_netcdf(tmp_path / f"d{number}.nc", x=stored[0], y=stored[1])
    np.testing.assert_array_equal(seen(1, 2)[:, 0], np.tile(FIELD, (3, 1, 1)))
    assert error_of(identity("evaluate", 1, 2)) == 0


def test_a_dimension_is_not_data(identity, tmp_path):
    write_netcdf(tmp_path / "d.nc", a=("time y x", FIELD), static=("y x", FIELD[0]))
    identity("predict", 1, 2).refused(65, "dataset x", "dimension, not a variable")
    identity("evaluate", 1, 2, input="a", target="static").refused(65, "lacks the dimension time")


def test_matlab_arrays_have_matlabs_order(seen, tmp_path):
    images = RANDOM.normal(size=(5, 5, 3, 4)).astype("f4")
    write_matlab(tmp_path / "d0.mat", x=images[..., :3], v=images[..., None, :], grey=images[:, :, 0])
    np.testing.assert_array_equal(seen(1, 3, input="v")[:, 0], images.transpose(3, 2, 0, 1))
    np.testing.assert_array_equal(seen(1, 2, input="grey")[:, 0], images[:, :, 0].transpose(2, 0, 1))
    write_matlab(tmp_path / "d1.mat", x=images[..., 3])
    write_matlab(tmp_path / "d2.mat", x=np.uint64([0, 0]))
    with h5py.File(tmp_path / "d2.mat", "a") as file:
        file["x"].attrs["MATLAB_empty"] = np.uint8(1)
    np.testing.assert_array_equal(seen(3, 2), images.transpose(3, 2, 0, 1))


def test_a_matlab_matrix_takes_n_from_its_target(identity, tmp_path):
    column = TABLE[:, :1] * 1.0
    for x, y in ((column, column.T), (column.T, column)):
        write_matlab(tmp_path / "d.mat", x=x, y=y)
        assert error_of(identity("evaluate", 1)) == 0
    write_matlab(tmp_path / "d.mat", x=np.hstack([TABLE, TABLE]) * 1.0, y=TABLE.T * 1.0)
    assert error_of(identity("evaluate", channels="3, 4, 5")) == 0
    write_matlab(tmp_path / "d.mat", x=TABLE[:3] * 1.0, y=column[:3])
    identity("evaluate").refused(78, "MATLAB matrix of 3 x 3", "data.input_axes")


@pytest.mark.parametrize(
    ("holder", "attribute", "value", "words"),
    [
        ("s/x", "MATLAB_class", "char", "MATLAB text"),
        ("s/x", "MATLAB_class", "categorical", "MATLAB object"),
        ("s", "MATLAB_sparse", 3, "sparse"),
    ],
)
def test_non_numeric_matlab_objects_are_refused(identity, tmp_path, holder, attribute, value, words):
    with h5py.File(tmp_path / "d.mat", "w") as file:
        file["s/x"] = TABLE.astype("u2")
        file[holder].attrs[attribute] = value
    identity("predict", input="s/x", input_axes="NC").refused(65, "dataset s/x", words)


def test_another_programs_axes_attribute_is_ignored(seen, tmp_path):
    foreign = ["x:y", "zyx", "TYX", ["time", "lat", "lon"], ["n", "ch", "w"], "d", ["w", "h", "d"], [0, 1, 2]]
    for number, axes in enumerate(foreign):
        write_hdf5(tmp_path / f"d{number}.h5", {"axes": axes}, x=FIELD, **dict.fromkeys("whd", FIELD[0, 0]))
    np.testing.assert_array_equal(seen(1, 2)[:, 0], np.tile(FIELD, (len(foreign), 1, 1)))


def test_integers_that_a_double_cannot_hold_are_refused(seen, identity, tmp_path):
    x = np.array([[1, 2**60, 3], [4, -(2**53), 2**53 + 1]], ">i8")
    write_hdf5(tmp_path / "d.h5", x=x, y=x[:, 1:])
    identity("predict").refused(65, "dataset x, row 1", "2^53")
    np.testing.assert_array_equal(seen(2, channels="0, 1"), x[:, :2])
    identity("evaluate", 2, channels="0, 1").refused(65, "dataset y, row 1", "2^53")


def test_a_newer_format_is_not_called_damaged(hpctrain, identity, tmp_path):
    write_newer_format(tmp_path / "new.h5", "x", TABLE)
    write_hdf5(tmp_path / "d.h5", y=TABLE, x=h5py.ExternalLink("new.h5", "x"))
    identity("predict").refused(65, "newer format than the linked HDF5 ", "libver")


@pytest.mark.parametrize("values", [np.arange(6) / 7, np.array(list("uvwtqz"))])
def test_coordinates_in_another_order_are_refused(hpctrain, identity, tmp_path, values):
    for name, lat in (("d0.nc", values), ("e.nc", values[::-1])):
        write_netcdf(tmp_path / name, x=("n lat lon", FIELD), y=("n lat lon", FIELD), lat=("lat", lat))
    words = (65, "e.nc", "d0.nc", "its lat", "another order")
    identity("evaluate", 1, 2, validation_targets="e.nc").refused(*words)
    identity("evaluate", 1, 2, validation="d0.nc, e.nc").refused(*words)
    hpctrain.run("pack", "--inputs", "d0.nc", "e.nc", "--output", "p").refused(*words)
    hpctrain.run("pack", "--inputs", "d0.nc", "--targets", "e.nc", "--output", "p").refused(*words)
    assert error_of(identity("evaluate", 1, 2, validation_targets="e.nc", conventions="basic")) == 0


def test_targets_whose_times_run_backwards_are_refused(identity, tmp_path):
    for name, days, start in (("d.nc", np.arange(8), 1), ("e.nc", -np.arange(8), 8)):
        time = ("time", days, {"units": f"days since 2000-01-0{start}"})
        write_netcdf(tmp_path / name, x=("time c", TABLE), y=("time c", TABLE), time=time)
    identity("evaluate", validation_targets="e.nc").refused(65, "its time", "another order")


@pytest.fixture
def trained(hpctrain, tmp_path):
    """Trains on a file, and gives a function that predicts on another."""

    def train(name, **data):
        sections = {"data": {"train": name, **data}, "layers": {"fc": "linear 2"}, "output": {"dir": "out"}}
        config = write_config(tmp_path / "config.ini", {**sections, "train": {"epochs": 1}})
        hpctrain.run(config, "--fresh").succeeded()
        return lambda other, *words: hpctrain.run("predict", config, "--input", other, "--output", "p.h5", *words)

    return train


def predictions_of(result, folder):
    result.succeeded()
    with h5py.File(folder / "p.h5") as file:
        values = file["predictions"][...]
    (folder / "p.h5").unlink()
    return values


def test_coordinates_must_run_as_in_training(trained, tmp_path):
    for name, lat in (("d.nc", np.arange(6.0)), ("e.nc", np.arange(6, dtype="f4")[::-1])):
        write_netcdf(tmp_path / name, x=("n lat lon", FIELD), y=("n", np.arange(6) % 2), lat=("lat", lat))
    trained("d.nc")("e.nc").refused(65, "e.nc", "its lat", "the training files")


@pytest.mark.parametrize(("name", "axes"), [("a.h5", "NHW"), ("a.mat", "NWH"), ("a.mat", "auto")])
def test_images_are_the_same_from_matlab_and_from_others(trained, tmp_path, name, axes):
    write_hdf5(tmp_path / "a.h5", x=FIELD, y=np.arange(6) % 2)
    write_matlab(tmp_path / "a.mat", x=FIELD.transpose(1, 2, 0), y=np.arange(6.0)[:, None] % 2)
    predict = trained(name, input_axes=axes)
    assert np.array_equal(predictions_of(predict("a.h5"), tmp_path), predictions_of(predict("a.mat"), tmp_path))


def test_a_matlab_matrix_takes_its_axes_from_the_trained_channel_count(trained, tmp_path):
    write_hdf5(tmp_path / "a.h5", x=TABLE[:3], y=[0, 1, 0])
    predict = trained("a.h5")
    wanted = predictions_of(predict("a.h5"), tmp_path)
    for x in (TABLE[:2], TABLE[:2].T):
        write_matlab(tmp_path / "a.mat", x=x)
        np.testing.assert_allclose(predictions_of(predict("a.mat"), tmp_path), wanted[:2], rtol=1e-5)
    write_matlab(tmp_path / "a.mat", x=TABLE[:3])
    predict("a.mat").refused(78, "MATLAB matrix of 3 x 3")
    assert np.array_equal(predictions_of(predict("a.mat", "--set", "data.input_axes=CN"), tmp_path), wanted)


def test_plain_masks_fit_matlabs_images(hpctrain, identity, tmp_path):
    write_matlab(tmp_path / "d.mat", x=FIELD.transpose(1, 2, 0))
    write_hdf5(tmp_path / "y.h5", y=FIELD)
    assert error_of(identity("evaluate", 1, 2, validation_targets="y.h5")) == 0
    np.save(tmp_path / "y0.npy", FIELD[:2])
    np.save(tmp_path / "y1.npy", FIELD[2:])
    for targets in ("y.h5", "y?.npy"):
        hpctrain.run("pack", "--inputs", "d.mat", "--targets", targets, "--output", "p", "--overwrite").succeeded()
        assert error_of(identity("evaluate", 1, 2, validation="p-000.h5")) == 0


def test_shards_packed_in_two_orders_are_told_apart(hpctrain, identity, tmp_path):
    for number, dimensions in enumerate(("n lat lon", "n lon lat")):
        write_netcdf(tmp_path / "a.nc", x=(dimensions, FIELD))
        hpctrain.run("pack", "--inputs", "a.nc", "--output", f"d{number}").succeeded()
    identity("predict", 1, 2).refused(65, "d1-000.h5", "axes = NHW", "--input-axes NWH")
