"""Classic netCDF files give what netCDF-4 files with the same contents give, or one clear error."""

import os
import re
import shutil

import h5py
import netCDF4
import numpy as np
import pytest

from harness.files import read_dataset, write_config, write_safetensors
from harness.formats import write_netcdf
from harness.runs import history, tensor_bytes
from harness.volumes import write_job

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
FILL = -77
WEATHER = {
    "data": {"train": "d*", "input": "t2m", "target": "rain", "validation_fraction": 0.25, "fill": 0},
    "layers": {"head": "conv 1 padding=1"},
    "train": {"loss": "mse", "precision": "fp32", "batch": 4, "epochs": 2},
    "output": {"dir": "out", "log_every": 1},
}
every_variant = pytest.mark.parametrize("variant", CLASSIC)


def write_weather(path, variant, day=0, latitudes=(50, 49, 48, 47, 46)):
    """Packed as ERA5 is, with WRF's times as text. A record of `t2m` needs padding, and `rain` is transposed."""
    random = np.random.default_rng(day)
    t2m = random.integers(-999, 999, (8, 5, 7)).astype("i2")
    t2m[1, 2, 3] = -32767
    write_netcdf(
        path,
        variant,
        time=("time", 24 * day + np.arange(8, dtype="i4"), {"units": "hours since 1900-01-01"}),
        lat=("lat", np.float32(latitudes), {"units": "degrees_north", "comment": ""}),
        Times=("time DateStrLen", np.full((8, 19), b"0", "S1")),
        t2m=("time lat lon", t2m, {"scale_factor": 0.001, "add_offset": 0.5, "_FillValue": np.int16(-32767)}),
        rain=("time lon lat", random.normal(size=(8, 7, 5)).astype("f4"), {"history": "long " * 20000}),
    )


def write_days(folder, variant, days=2):
    folder.mkdir(exist_ok=True)
    for day in range(days):
        write_weather(folder / f"d{day}", variant, day)
    return write_config(folder / "config.ini", WEATHER)


@pytest.fixture
def predict_same(hpctrain, tmp_path):
    """Runs a model that gives back its inputs, which have three channels, on the files d*."""
    write_safetensors(tmp_path / "one.safetensors", {"same.weight": np.eye(3)})

    def run(**data):
        sections = {
            "data": {"train": "unused.h5", "fill": FILL, **data},
            "layers": {"same": "linear 3 bias=false"},
            "train": {"loss": "mse", "precision": "fp32"},
        }
        config = write_config(tmp_path / "same.ini", sections)
        return hpctrain.run("predict", config, "--weights=one.safetensors", "--input=d*", "--output=p.h5")

    return run


@every_variant
def test_every_command_gives_what_it_does_for_netcdf_4(hpctrain, tmp_path, variant):
    def outcomes(kind):
        config = write_days(tmp_path, kind)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        assert "before the held-out tail" in hpctrain.train(config, ranks=2).stdout
        words = ("--inputs=d*", "--input-dataset=t2m", "--target-dataset=rain", f"--output={kind}/p")
        hpctrain.run("pack", *words).succeeded()
        (shard,) = (tmp_path / kind).glob("*.h5")
        listing = hpctrain.run("inspect", "d0", "d1").succeeded().stdout
        assert ("classic netCDF" in listing) == (kind in CLASSIC)
        assert "dimensions: time, lat, lon" in listing
        return {
            "weights": tensor_bytes(tmp_path / "out"),
            "history": history(tmp_path / "out"),
            "loss": hpctrain.evaluate(config)["loss"],
            "predictions": hpctrain.predict(config, "d1").tobytes(),
            "shard": shard.read_bytes(),
            "facts": re.findall(r"(?:dimensions|values): .*", listing),
            "section": listing[listing.index("[data]") :],
        }

    assert outcomes(variant) == outcomes("NETCDF4")


def test_missing_values_are_those_that_netcdf4_masks(predict_same, tmp_path):
    """The files differ in variant, type and attributes, and in having no, one or two record variables."""
    random = np.random.default_rng(0)
    wanted = []
    for number in range(90):
        variant = CLASSIC[number % 3]
        wide = ["u1", "u2", "u4", "i8", "u8"] if variant == "NETCDF3_64BIT_DATA" else []
        kind = np.dtype(random.choice(["i1", "i2", "i4", "f4", "f8", *wide]))
        values = random.integers(0 if kind.kind == "u" else -9, 10, (5, 3)).astype(kind)
        choices = {"_FillValue": values[0, 0], "missing_value": values[1, :2], "valid_max": kind.type(7)}
        choices |= {"scale_factor": 0.25, "add_offset": 100.0}
        attributes = {name: value for name, value in choices.items() if random.random() < 0.4}
        if kind.itemsize > 1:
            values[-1, -1] = attributes.get("_FillValue", netCDF4.default_fillvals[kind.str[1:]])
        if kind == "i1" and "_FillValue" in attributes:
            attributes["_Unsigned"] = "true"
        rows = random.choice(["n", "time"])
        others = {"flag": (rows, np.ones(5, "i1"))} if random.random() < 0.5 else {}
        write_netcdf(path := tmp_path / f"d{number}.nc", variant, **others, x=(f"{rows} c", values, attributes))
        with netCDF4.Dataset(path) as file:
            wanted.append(np.ma.filled(file["x"][:].astype(float), FILL))
    predict_same().succeeded()
    np.testing.assert_array_equal(read_dataset(tmp_path / "p.h5"), np.concatenate(wanted))


def test_a_variable_may_be_named_like_a_dimension_but_a_dimension_is_no_variable(predict_same, tmp_path):
    table = np.arange(12.0).reshape(4, 3)
    write_netcdf(tmp_path / "d.nc", CLASSIC[0], x=("n x", table), m=("m x", table + 1))
    for name, wanted in {"x": table, "/x": table, "m": table + 1}.items():
        predict_same(input=name).succeeded()
        np.testing.assert_array_equal(read_dataset(tmp_path / "p.h5"), wanted)
    predict_same(input="n").refused(65, "d.nc", "a netCDF dimension, not a variable")


def test_coordinates_are_compared_with_those_of_netcdf_4(hpctrain, tmp_path):
    config = write_days(tmp_path, "NETCDF4")
    write_weather(tmp_path / "d1", CLASSIC[1], 1, latitudes=(46, 47, 48, 49, 50))
    hpctrain.run(config).refused(65, "d1", "lat", "order")
    write_weather(tmp_path / "d1", CLASSIC[1], 0)
    hpctrain.run(config).refused(78, "same time")


def test_patches_and_tiles_are_those_of_netcdf_4(hpctrain, tmp_path):
    write_job(tmp_path, [4, 6, 6], {"data": {"validation": "held.h5", "foreground": 0.5}, "train": {"epochs": 1}})
    for variant in ("NETCDF4", CLASSIC[1]):
        random = np.random.default_rng(0)
        for name, shape in {"v-0.h5": (9, 7, 12), "v-1.h5": (3, 14, 8), "held.h5": (6, 7, 9)}.items():
            raw, label = random.normal(size=shape).astype("f4"), random.integers(0, 3, shape).astype("i1")
            write_netcdf(tmp_path / name, variant, raw=("time y x", raw), label=("time y x", label))
        hpctrain.train("config.ini", f"output.dir={variant}")
    assert tensor_bytes(tmp_path / "NETCDF4") == tensor_bytes(tmp_path / CLASSIC[1])
    assert history(tmp_path / "NETCDF4") == history(tmp_path / CLASSIC[1])


def test_a_run_resumes_from_its_index(hpctrain, tmp_path):
    config = write_days(tmp_path, CLASSIC[0], days=40)
    hpctrain.train(config, "train.max_steps=4", "output.dir=unbroken")
    hpctrain.train(config, "train.max_steps=2")
    assert (tmp_path / "out/.train-index").exists()
    hpctrain.train(config, "train.max_steps=4")
    assert tensor_bytes(tmp_path / "out") == tensor_bytes(tmp_path / "unbroken")


@pytest.mark.parametrize("name", ["file:d", "d#mode=nczarr,file", "d\\e", "[log]d"])
def test_libnetcdf_does_not_interpret_a_name(hpctrain, tmp_path, name):
    write_weather(tmp_path / "plain", CLASSIC[0])
    os.rename(tmp_path / "plain", tmp_path / name)
    assert "t2m" in hpctrain.run("inspect", name).succeeded().stdout


@every_variant
def test_a_truncated_file_is_refused(predict_same, tmp_path, variant):
    for rows in ("n", "time"):
        write_netcdf(path := tmp_path / "d.nc", variant, y=(rows, np.ones(4, "i2")), x=(f"{rows} c", np.ones((4, 3))))
        whole = path.read_bytes()
        for size in (len(whole) - 1, 30):
            path.write_bytes(whole[:size])
            predict_same().refused(65, "d.nc", "truncated")


@pytest.mark.parametrize(
    ("place", "bytes_there", "words"),
    [
        (4, b"\xff\xff\xff\xff", "number of records"),
        (4, b"\x7f\xff\xff\xff", "truncated"),
        (12, b"\x7f\xff\xff\xff", "header is damaged"),
        (16, b"\x00\x00\x01\x01", "header is damaged"),
    ],
)
def test_a_damaged_header_is_refused(hpctrain, tmp_path, place, bytes_there, words):
    write_weather(tmp_path / "d", CLASSIC[0])
    with open(tmp_path / "d", "r+b") as file:
        file.seek(place)
        file.write(bytes_there)
    hpctrain.run("inspect", "d").refused(65, "cannot open d", words)


def test_a_virtual_dataset_cannot_map_a_classic_file(predict_same, tmp_path):
    """HDF5 would read it as fill values."""
    write_netcdf(tmp_path / "source.nc", CLASSIC[0], x=("c", np.ones(3)))
    layout = h5py.VirtualLayout((1, 3), "f8")
    layout[0] = h5py.VirtualSource("source.nc", "x", (3,))
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    predict_same().refused(65, "source.nc", "classic netCDF")


def test_only_classic_files_need_libnetcdf(hpctrain, tmp_path):
    (name,) = set(re.findall(rb"libnetcdf\.so[.\d]*", hpctrain.binary.read_bytes()))
    (tmp_path / name.decode()).symlink_to(hpctrain.build / "tests/end_to_end/libcount_allocations.so")
    without = {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    write_weather(tmp_path / "new.nc", "NETCDF4")
    write_weather(tmp_path / "old.nc", CLASSIC[0])
    hpctrain.run("inspect", "new.nc", env=without).succeeded()
    hpctrain.run("inspect", "old.nc", env=without).refused(65, "old.nc", "needs libnetcdf", "nccopy")
