"""`validation_fraction` holds out no time that is trained on, nor its neighbours."""

import numpy as np
import pytest

from harness.files import write_config
from harness.formats import write_netcdf

TAIL = "before the held-out tail"
DAYS = np.arange(20)


@pytest.fixture
def train(hpctrain, tmp_path):
    def run(**data):
        sections = {
            "data": {"train": "d*", "validation_fraction": 0.25, **data},
            "layers": {"fc": "linear 1"},
            "train": {"loss": "mse", "epochs": 1},
            "output": {"dir": "out"},
        }
        return hpctrain.run(write_config(tmp_path / "config.ini", sections), "--fresh")

    return run


def write_series(path, times, units="days since 2000-01-01", along="time", **attributes):
    x = (f"{along} c", np.outer(times, [1, 2]) / 99, {} if along == "time" else {"coordinates": "time"})
    write_netcdf(path, x=x, y=(along, times / 99), time=(along, times, {"units": units, **attributes}))


def test_an_auxiliary_time_makes_a_time_series(train, tmp_path):
    write_series(tmp_path / "d.nc", DAYS, along="obs")
    assert TAIL in train().succeeded().stdout
    assert TAIL not in train(conventions="basic").succeeded().stdout


@pytest.mark.parametrize("step", [0, 1])
def test_files_that_differ_in_a_scalar_time_are_a_time_series(train, tmp_path, step):
    for day in range(4):
        time = ("", np.array(day * step), {"units": "days since 2000-01-01"})
        x = ("c", np.full(3, day / 9), {"coordinates": "time"})
        write_netcdf(tmp_path / f"d{day}.nc", x=x, y=("", np.array(day / 9)), time=time)
    assert (TAIL in train(input_axes="C").succeeded().stdout) == bool(step)


@pytest.mark.parametrize(
    ("calendar", "units", "first"),
    [
        ("standard", "hours since 2000-03-01T12:00:00", -60 * 24 - 12),
        ("noleap", "hours since 2000-03-01", -59 * 24),
        ("360_day", "hours since 1999-12-1 0:0:0", 30 * 24),
    ],
)
def test_a_time_that_is_in_both_splits_is_refused(train, tmp_path, calendar, units, first):
    write_series(tmp_path / "d0.nc", DAYS[:15], calendar=calendar)
    write_series(tmp_path / "d1.nc", first + 24 * DAYS[14:19], units, calendar=calendar)
    train().refused(78, "row 0 of", "d1.nc", "row 14 of", "d0.nc", "same time")
    write_series(tmp_path / "d1.nc", first - 24 * DAYS[1:6], units, calendar=calendar)
    assert TAIL in train().succeeded().stdout


def test_ensemble_members_need_a_stated_split(hpctrain, train, tmp_path):
    for member in range(2):
        write_series(tmp_path / f"d{member}.nc", DAYS)
    train(validation_split="tail").refused(78, "same time")
    train(validation_split="spread").succeeded()
    train(conventions="basic").succeeded()
    hpctrain.run("pack", "--inputs", "d?.nc", "--output", "p").succeeded()
    train(train="p-000.h5").refused(78, "share times")
    write_series(tmp_path / "d1.nc", DAYS, "days")
    train().succeeded()


def test_a_shuffled_time_series_needs_a_stated_split(hpctrain, train, tmp_path):
    write_series(tmp_path / "a.nc", DAYS)
    for _ in range(2):
        hpctrain.run("pack", "--inputs", "a.nc", "--output", "d", "--shuffle", 1, "--overwrite").succeeded()
    train().refused(78, "d-000.h5", "--shuffle", "data.validation_split")
    train(validation_split="spread").succeeded()
    train(conventions="basic").succeeded()
