"""For the layouts that fields of science keep, `inspect` writes a whole configuration, which leads to predictions."""

import re

import h5py
import numpy as np
import pytest

from harness.files import write_hdf5
from harness.formats import write_netcdf

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(3, 2, shape).astype("f4")


def reanalysis(folder, variant="NETCDF4"):
    for year in (1, 2):
        write_netcdf(
            folder / f"era-{year}.nc",
            variant,
            time=("time", 12.0 * year + np.arange(12), {"units": "days since 2000-01-01"}),
            level=("level", np.array([500.0, 850.0])),
            lat=("lat", np.linspace(-60, 60, 8), {"units": "degrees_north"}),
            z=("time level lat lon", 1000 * normal(12, 2, 8, 10)),
            sst=("time lat lon", np.where(np.eye(8, 10), np.float32(-999), normal(12, 8, 10)), {"_FillValue": -999}),
            orography=("lat lon", normal(8, 10)),
            u=("time lat lon_u", normal(12, 8, 9)),
        )
    return {"input": "sst, z, orography", "target": "sst, z", "weight": "cos(lat)", "fill": "mean"}, (24, 3, 8, 10)


def classic(folder):
    return reanalysis(folder, "NETCDF3_64BIT_OFFSET")


def the_well(folder):
    for name in ("train/a.hdf5", "valid/a.hdf5"):
        fields = {"t0_fields/density": normal(2, 6, 8, 8), "t1_fields/velocity": normal(2, 6, 8, 8, 2)}
        fields |= {"t0_fields/speed": normal(2, 8, 8)}
        write_hdf5(folder / name, **fields, **{"dimensions/time": np.arange(6.0), "scalars/Re": 100})
        with h5py.File(folder / name, "a") as file:
            for path, values in fields.items():
                file[path].attrs.update(dim_varying=[True, True], sample_varying=True, time_varying=values.ndim > 3)
    timed = "t0_fields/density, t1_fields/velocity"
    wanted = {"input": f"{timed}, t0_fields/speed", "target": timed, "validation": f"{folder}/valid/a.hdf5"}
    return wanted, (24, 3, 8, 8)


def advection(folder):
    grid = {"x-coordinate": np.arange(16) / 16, "t-coordinate": np.arange(8) / 8}
    write_hdf5(folder / "a.hdf5", tensor=normal(5, 7, 16), **grid)
    return {"input": "tensor", "input_axes": "NTW", "lead": "1"}, (35, 1, 16)


def fluid(folder):
    grid = {f"{axis}-coordinate": np.arange(8) / 8 for axis in "xyt"}
    write_hdf5(folder / "a.hdf5", **{name: normal(5, 7, 8, 8) for name in ("Vx", "Vy", "density")}, **grid)
    return {"target": "Vx, Vy, density", "input_axes": "NTHW"}, (35, 3, 8, 8)


def darcy(folder):
    write_hdf5(folder / "a.hdf5", nu=normal(10, 8, 8), tensor=normal(10, 1, 8, 8), **{"x-coordinate": np.arange(8)})
    return {"input": "nu", "target": "tensor", "lead": None}, (10, 1, 8, 8)


def trajectories(folder):
    members = {"data": lambda: normal(5, 8, 8, 2), "grid/t": lambda: np.arange(5), "grid/x": lambda: np.arange(8)}
    write_hdf5(folder / "a.h5", **{f"{n:04}/{name}": make() for n in range(6) for name, make in members.items()})
    return {"input": "*/data", "target": "*/data", "input_axes": "THWC"}, (30, 2, 8, 8)


def stead(folder):
    with h5py.File(folder / "a.hdf5", "w") as file:
        for n in range(700):
            trace = file.create_dataset(f"data/{'ABC'[n % 3]}K.{n}_{'EV' if n % 7 else 'NO'}", data=normal(40, 3))
            trace.attrs.update(source_magnitude=n / 99 if n % 7 else "", receiver_latitude=n / 9, trace_name="t")
    return {"input": "data/*_EV", "target": "data/*_EV@source_magnitude", "loss": "mse"}, (600, 1)


def groups(folder):
    members = {"image": lambda: normal(8, 8), "label": lambda: RANDOM.integers(0, 3, (8, 8))}
    write_hdf5(folder / "a.h5", **{f"case{n}/{name}": make() for n in range(10) for name, make in members.items()})
    return {"input": "*/image", "target": "*/label", "loss": "cross_entropy"}, (10, 3, 8, 8)


@pytest.mark.parametrize("write", [reanalysis, classic, the_well, advection, fluid, darcy, trajectories, stead, groups])
def test_from_inspect_to_predictions(hpctrain, tmp_path, write):
    wanted, shape = write(tmp_path.resolve())
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    result = hpctrain.run("inspect", *files).succeeded()
    listing, text = result.stdout.split("\n[data]\n")
    keys = dict(re.findall(r"^(\w+) = (.*)", text, re.MULTILINE))
    assert {key: keys.get(key) for key in wanted} == wanted, result
    assert not result.stderr
    assert listing.count("\n") < 60
    assert float(keys["mean"].split(",")[0]) == pytest.approx(3, abs=0.3)
    assert float(keys["std"].split(",")[0]) == pytest.approx(2, abs=0.3)
    (tmp_path / "my.ini").write_text("[data]\n" + text)
    assert "validation after" in hpctrain.train(tmp_path / "my.ini", "train.epochs=1").stdout
    assert hpctrain.predict("my.ini", files[0], *(f"--input={path}" for path in files[1:])).shape == shape


def test_a_file_of_many_variables_is_listed_in_a_screenful(hpctrain, tmp_path):
    write_netcdf(tmp_path / "wrf.nc", **{f"v{n}": ("time y x", normal(3, 4, 5)) for n in range(150)})
    assert hpctrain.run("inspect", "wrf.nc").succeeded().stdout.split("\n[data]\n")[0].count("\n") < 60
