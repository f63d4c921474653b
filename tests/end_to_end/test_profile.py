"""`hpctrain CONFIG --profile`."""

import re

import numpy as np
import pytest

from harness.files import write_shards
from harness.runs import snapshot
from harness.toy import toy_samples, write_toy


def tables_of(result):
    """The plan's steps and the totals, each row as a dictionary by the headings."""
    _, *texts = result.stdout.split("\n\n")
    tables = [[re.split(r"  +", line) for line in text.splitlines()] for text in texts]
    return [[dict(zip(headings, row, strict=True)) for row in rows] for headings, *rows in tables]


def milliseconds(rows):
    return sum(float(row["ms"]) for row in rows)


@pytest.mark.parametrize("ranks", [None, 3])
def test_it_accounts_for_each_step_once_and_writes_nothing(hpctrain, tmp_path, device, ranks):
    # One of three ranks gets no samples, and the others share a micro-batch.
    config = write_toy(tmp_path, {"train": {"batch": 2}})
    before = snapshot(tmp_path)
    steps, (*kinds, total) = tables_of(hpctrain.run(config, "--profile", ranks=ranks, device=device).succeeded())
    assert snapshot(tmp_path) == before
    assert not (tmp_path / "out").exists()

    names = [(row["phase"], row["layer"], row["kind"]) for row in steps]
    wanted = [
        ("forward", "input", "load"),
        ("forward", "conv", "conv"),
        ("forward", "fc", "linear"),
        ("forward", "-", "loss"),
        ("backward", "fc", "linear weights"),
        ("backward", "fc", "linear data"),
        ("backward", "conv", "conv weights"),
        ("update", "-", "optimizer"),
    ]
    assert [name for name in names if name in wanted] == wanted
    assert [phase for phase, _, kind in names if kind.startswith("batchnorm+relu")] == ["forward", "backward"]
    assert all(row["GFLOP/s"] != "-" != row["GB/s"] for row in steps)

    gaps = [row for row in kinds if row["phase"] == "-"]
    assert {row["kind"] for row in gaps} == {"wait for data", "all-reduce", "between steps"}
    assert milliseconds(steps) > 0
    assert milliseconds(steps + gaps) == pytest.approx(milliseconds([total]), abs=0.02)
    assert milliseconds(kinds) == pytest.approx(milliseconds([total]), abs=0.02)


def test_rates_are_one_ranks_work_over_its_time(hpctrain, tmp_path):
    layers = {"conv": "conv 512", "norm": "conv 256", "act": None, "pool": None}
    config = write_toy(tmp_path, {"layers": layers, "train": {"drop_last": "true"}, "optimizer": {"lr": 1e-4}})
    steps, _ = tables_of(hpctrain.run(config, "--profile", ranks=2, device="cpu").succeeded())
    row = next(row for row in steps if (row["layer"], row["kind"]) == ("norm", "conv"))
    assert row["output"] == "256x2x2"
    flops = 8 * 2 * (512 * 3 * 3) * (256 * 2 * 2)
    assert float(row["GFLOP/s"]) * float(row["ms"]) * 1e6 == pytest.approx(flops, rel=0.05)


def test_it_leaves_a_run_alone(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config, "train.max_steps=2")
    before = snapshot(tmp_path)
    hpctrain.run(config, "--profile", "--set=layers.fc=linear 4").succeeded()
    hpctrain.run(config, "--profile", "--fresh").refused(64, "--fresh")
    hpctrain.run("--profile", "check", config).refused(64, "--profile")
    assert snapshot(tmp_path) == before


def test_bad_data_ends_all_ranks_with_one_error(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, {"data": {"train": "bad-*.h5", "shuffle": "none"}})
    x, y = toy_samples(64, 0)
    x = x.astype(np.float32)
    x[60, 0, 0] = np.nan
    write_shards(tmp_path / "bad", x, y)
    result = hpctrain.run(config, "--profile", ranks=2, device=device)
    result.refused(65, "bad-0.h5")
    assert not result.stdout
