"""Forecasts from netCDF: held-out time, resuming, and what the predictions and the report hold."""

import netCDF4
import numpy as np
import pytest

from harness.files import read_metrics, write_config
from harness.formats import write_netcdf
from harness.runs import assert_same_run, history, tensor_bytes
from harness.toy import assert_same_model

RANDOM = np.random.default_rng(0)
LAND = RANDOM.random((6, 8)) < 0.2
SST = np.where(LAND, np.nan, 290 + RANDOM.normal(size=(30, 6, 8)).cumsum(0)).astype("f4")
Z = RANDOM.normal(5000, 100, (30, 3, 6, 8)).astype("f4")
LATITUDES = np.linspace(75, -75, 6)
FORECAST = {
    "data": {"train": "d-*.nc", "input": "sst, z[level=[500, 850]], sun", "target": "sst, z[level=[500, 850]]"}
    | {
        "lead": 1,
        "history": 2,
        "fill": "mean",
        "normalize": "channels",
        "weight": "cos(lat)",
        "validation_fraction": 0.25,
    },
    "model": {"residual": "true"},
    "layers": {"a": "conv 4 padding=1 padding_mode=zeros,circular", "norm": "batchnorm", "act": "tanh"}
    | {"drop": "dropout 0.1", "b": "conv 3 kernel=1"},
    "train": {"loss": "mse", "batch": 4, "epochs": 2, "precision": "fp32"},
    "optimizer": {"momentum": 0.9},
    "output": {"dir": "out", "log_every": 1},
}


def write_forecast(folder, *changes):
    for name, steps in (("d-1", slice(13)), ("d-2", slice(13, None))):
        write_netcdf(
            folder / f"{name}.nc",
            time=("time", 6.0 * np.arange(30)[steps], {"units": "hours since 2000-01-01"}),
            level=("level", np.array([250, 500, 850])),
            lat=("lat", LATITUDES, {"units": "degrees_north"}),
            sst=("time lat lon", SST[steps], {"_FillValue": np.float32("nan"), "units": "K"}),
            z=("time level lat lon", Z[steps], {"units": "m"}),
            sun=("time", np.sin(np.arange(30.0))[steps]),
        )
    return write_config(folder / "config.ini", FORECAST, *changes)


def test_a_rollout_resumes_bit_for_bit_and_recomputes_to_the_same_weights(hpctrain, tmp_path, device):
    config = write_forecast(tmp_path, {"train": {"rollout": 3}, "optimizer": {"ema": 0.9}})
    hpctrain.train(config, "output.dir=unbroken", device=device)
    hpctrain.train(config, "train.max_steps=3", device=device)
    hpctrain.train(config, device=device)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")
    assert len(history(tmp_path / "out")[-1]["rmse_by_step"]) == 3
    assert "recomputed" in hpctrain.train(config, "output.dir=again", "train.recompute=true", device=device).stdout
    assert tensor_bytes(tmp_path / "again") == tensor_bytes(tmp_path / "out")
    hpctrain.train(config, "output.dir=three", device=device, ranks=3)
    assert_same_model(tmp_path / "three", tmp_path / "out")


def test_held_out_windows_share_no_step_with_training_or_its_statistics(hpctrain, tmp_path):
    config = write_forecast(tmp_path)
    hpctrain.train(config)
    held = read_metrics(tmp_path / "out", "validation")[-1]["samples"]
    assert held == 7
    with netCDF4.Dataset(tmp_path / "d-2.nc", "a") as file:
        file["z"][17 - held - 2 : 17] += 1000
    hpctrain.train(config, "output.dir=changed")
    assert tensor_bytes(tmp_path / "changed") == tensor_bytes(tmp_path / "out")
    hpctrain.run(config, "--fresh", "--set=data.validation_fraction=", "--set=data.validation=d-2.nc").refused(
        78, "d-2.nc"
    )


def test_errors_are_weighted_leave_out_land_and_stand_beside_persistence(hpctrain, tmp_path, device):
    config = write_forecast(tmp_path)
    assert "missing" in hpctrain.train(config, device=device).stdout
    record = read_metrics(tmp_path / "out", "validation")[-1]
    predicted = hpctrain.predict(config, "d-*.nc", device=device)[-8:-1, 0]
    weights = np.broadcast_to(np.cos(np.radians(LATITUDES))[:, None] * ~LAND, predicted.shape)
    for scores, answer in ((record, predicted), (record["baseline"], SST[-8:-1])):
        squares = np.nan_to_num(answer - SST[-7:]) ** 2
        assert scores["rmse_by_channel"][0] == pytest.approx(np.average(squares, weights=weights) ** 0.5, rel=1e-3)
    assert hpctrain.evaluate(config, device=device)["rmse"] == pytest.approx(record["rmse"], rel=1e-5)
    page = (tmp_path / "out/report.html").read_text()
    assert all(word in page for word in ("sst", "850", "ersistence"))


@pytest.mark.parametrize("steps", [None, 2])
def test_predictions_are_netcdf_with_names_units_and_valid_times(hpctrain, tmp_path, steps):
    config = write_forecast(tmp_path, {"data": {"input": "sst, z[level=[500, 850]]"}})
    hpctrain.train(config)
    predicted = hpctrain.predict(config, "d-*.nc", *(["--rollout", steps] if steps else []), ranks=2)
    with netCDF4.Dataset(tmp_path / "predicted.h5") as file:
        assert file["sst"].units == "K"
        assert file["z"].dimensions[-3:] == ("level", "lat", "lon")
        assert file["level"][:].tolist() == [500, 850]
        np.testing.assert_allclose(file["lat"][:], LATITUDES)
        assert np.array_equal(file["z"][:], predicted[..., 1:, :, :])
        assert (file["sst"][:].mask == LAND).all()
        hours = netCDF4.date2num(netCDF4.num2date(file["time"][:], file["time"].units), "hours since 2000-01-01")
        assert np.array_equal(hours, 6 * (np.arange(2, 31)[:, None] + np.arange(2) if steps else np.arange(2, 31)))


def test_a_gap_in_time_ends_a_series(hpctrain, tmp_path):
    config = write_forecast(tmp_path, {"data": {"validation_fraction": None}})
    assert "28 samples" in hpctrain.run("check", config).succeeded().stdout
    with netCDF4.Dataset(tmp_path / "d-2.nc", "a") as file:
        file["time"][:] += 6
    assert "26 samples" in hpctrain.run("check", config).succeeded().stdout


def write_hours(path, hours, levels=(500, 850), since="2000-01-01", units="K", members=None):
    values = RANDOM.normal(size=(*([members] if members else []), len(hours), len(levels), 2, 2))
    write_netcdf(
        path,
        time=("time", np.array(hours, float), {"units": f"hours since {since}"}),
        level=("level", np.array(levels)),
        z=(f"{'member ' if members else ''}time level lat lon", values, {"units": units}),
    )


def write_plain(folder, **data):
    sections = {"data": {"train": "d*.nc", "input": "z", "target": "z", "lead": 1} | data}
    sections |= {"layers": {"a": "conv 2 kernel=1"}, "train": {"loss": "mse"}, "output": {"dir": "out"}}
    return write_config(folder / "config.ini", sections)


def valid_times(hpctrain, name, steps):
    hpctrain.predict("config.ini", name, f"--rollout={steps}")
    with netCDF4.Dataset(hpctrain.folder / "predicted.h5") as file:
        return (np.datetime64("1970-01-01T00") + (file["time"][...].data // 3600).astype(int)).astype(str).tolist()


def test_valid_times_and_gaps_go_by_the_step_of_training(hpctrain, tmp_path):
    write_hours(tmp_path / "d.nc", range(0, 60, 6))
    hpctrain.train(write_plain(tmp_path))
    write_hours(tmp_path / "one.nc", [0])
    assert valid_times(hpctrain, "one.nc", 2) == [["2000-01-01T06", "2000-01-01T12"]]
    write_hours(tmp_path / "daily.nc", [0, 24])
    assert valid_times(hpctrain, "daily.nc", 2) == [
        ["2000-01-01T06", "2000-01-01T12"],
        ["2000-01-02T06", "2000-01-02T12"],
    ]
    write_hours(tmp_path / "hourly.nc", range(9))
    for name in ("hourly.nc", "daily.nc"):
        hpctrain.run("evaluate", "config.ini", f"--set=data.validation={name}").refused(65, "time step", "6h")


@pytest.mark.parametrize(("months", "count"), [(1, 5), (1, 36), (12, 5)])
def test_monthly_and_yearly_valid_times_follow_the_calendar(hpctrain, tmp_path, months, count):
    dates = (np.datetime64("2024-01") + months * np.arange(-count, 5)).astype("datetime64[h]")
    write_hours(tmp_path / "d.nc", dates[:count].astype(int), since="1970-01-01")
    hpctrain.train(write_plain(tmp_path))
    assert valid_times(hpctrain, "d.nc", 5)[-1] == dates[count:].astype(str).tolist()


def test_other_levels_are_refused_and_other_units_are_named(hpctrain, tmp_path):
    write_hours(tmp_path / "d.nc", range(9))
    hpctrain.train(write_plain(tmp_path))
    write_hours(tmp_path / "levels.nc", range(3), levels=(250, 1000))
    write_hours(tmp_path / "celsius.nc", range(3), units="degC")
    hpctrain.run("predict", "config.ini", "--input=levels.nc", "--output=p.nc").refused(
        65, "its level has other values"
    )
    assert "in degC" in hpctrain.run("predict", "config.ini", "--input=celsius.nc", "--output=p.nc").succeeded().stderr


@pytest.mark.parametrize("layout", ["unordered", "overlapping", "ensemble"])
def test_the_latest_times_are_held_out_wherever_they_are(hpctrain, tmp_path, layout):
    files = {"unordered": [range(10, 20), range(10)], "overlapping": [range(10), range(20)], "ensemble": [range(20)]}
    for number, hours in enumerate(files[layout]):
        write_hours(tmp_path / f"d{number}.nc", hours, members=2 if layout == "ensemble" else None)
        with netCDF4.Dataset(tmp_path / f"d{number}.nc", "a") as file:
            file["z"][...] = np.array(hours)[:, None, None, None] ** 2 * np.ones(file["z"].shape)
    split = {"validation_split": "tail", "input_axes": "NTCHW", "target_axes": "NTCHW"} if layout == "ensemble" else {}
    hpctrain.train(write_plain(tmp_path, validation_fraction=0.05, **split), "optimizer.lr=0")
    (record,) = read_metrics(tmp_path / "out", "validation")
    assert record["baseline"]["rmse"] == pytest.approx(19**2 - 18**2)


def test_a_cosine_takes_only_latitudes(hpctrain, tmp_path):
    config = write_forecast(tmp_path)
    with netCDF4.Dataset(tmp_path / "d-1.nc", "a") as first, netCDF4.Dataset(tmp_path / "d-2.nc", "a") as second:
        first["lat"][...] = second["lat"][...] = 60 * np.arange(6)
    hpctrain.run(config).refused(65, "beyond 90 degrees")
