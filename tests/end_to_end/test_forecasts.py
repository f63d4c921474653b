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
