"""`hpctrain predict`."""

import os
import re
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness.files import write_config, write_safetensors
from harness.masks import MASKS, mask_logits, mask_samples
from harness.runs import snapshot
from harness.site import Rank, on_hosts, with_tmpfs

PREDICT = ("predict", "config.ini", "--output", "p.h5", "--input")
OLD = (Path(__file__).parent / "version_0_1/series/predictions.h5").read_bytes()


def write_inputs(path, x):
    with h5py.File(path, "w") as file:
        file["x"] = x


def read_predictions(folder):
    with h5py.File(folder / "p.h5") as file:
        assert file["predictions"].dtype == np.float32
        return file["predictions"][:], file["predictions"].attrs["axes"]


def write_model(folder, *changes, outputs=4):
    """A configuration whose data does not exist, and the weights of its run."""
    write_config(folder / "config.ini", MASKS, {"layers": {"head": f"conv {outputs} kernel=1"}}, *changes)
    random = np.random.default_rng(0)
    (folder / "out").mkdir(exist_ok=True)
    tensors = {"head.weight": random.normal(size=(outputs, 3, 1, 1)), "head.bias": random.normal(size=outputs)}
    return write_safetensors(folder / "out/model.safetensors", tensors)


@pytest.mark.parametrize("ranks", [None, 3])
def test_rows_follow_the_files_as_they_are_given(hpctrain, tmp_path, device, ranks):
    weights = write_model(tmp_path, {"data": {"train": "${NOT_SET}/*.h5"}, "train": {"batch": 7}})
    x, _ = mask_samples(41, 0, (17, 19))
    for name, rows in {"z[1].h5": x[:5], "z1.h5": x[5:6], "a2.h5": x[6:30], "a10.h5": x[30:]}.items():
        write_inputs(tmp_path / name, rows)
    (tmp_path / "p.h5").write_bytes(OLD)
    before = snapshot(tmp_path)
    hpctrain.run(*PREDICT, "z[1].h5", "z1.h5", "--input", "a*.h5", ranks=ranks, device=device).succeeded()
    values, axes = read_predictions(tmp_path)
    assert axes == "NCHW"
    np.testing.assert_allclose(values, mask_logits(weights, x), atol=1e-5)
    assert {path.name for path, data in snapshot(tmp_path).items() if before.get(path) != data} == {"p.h5"}


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.5)])
def test_a_regression_is_given_in_the_targets_units_on_more_ranks_than_samples(
    hpctrain, tmp_path, device, precision, tolerance
):
    sections = {
        "data": {"target_mean": "100, -5", "target_std": "10, 2"},
        "layers": {"drop": "dropout 0.5", "fc": "linear 2 bias=false"},
        "train": {"loss": "mse", "precision": precision},
    }
    write_config(tmp_path / "config.ini", sections)
    weight, x = np.random.default_rng(0).normal(size=(2, 2, 5))
    write_safetensors(tmp_path / "given.safetensors", {"fc.weight": weight})
    write_inputs(tmp_path / "in.h5", x)
    hpctrain.run(*PREDICT, "in.h5", "--weights=given.safetensors", ranks=3, device=device).succeeded()
    values, axes = read_predictions(tmp_path)
    assert axes == "NC"
    np.testing.assert_allclose(values, x @ weight.T * [10, 2] + [100, -5], atol=tolerance)


def test_a_unet_predicts_for_another_size_than_it_was_trained_on(hpctrain, tmp_path):
    changes = {"layers": {"head": None}, "model": {"name": "unet"}, "optimizer": {"lr": 0.01}}
    config = write_config(tmp_path / "config.ini", MASKS, changes, {"data": {"validation": None}})
    with h5py.File(tmp_path / "train-0.h5", "w") as file:
        file["x"], file["y"] = mask_samples(6, 0, (4, 4))
    hpctrain.train(config, "model.width=2")
    write_inputs(tmp_path / "in.h5", mask_samples(2, 1, (33, 18))[0])
    hpctrain.run(*PREDICT, "in.h5").succeeded()
    assert read_predictions(tmp_path)[0].shape == (2, 3, 33, 18)


@pytest.mark.parametrize("apart", ["other hosts", "other mounts"])
def test_ranks_that_cannot_share_the_file_send_their_rows_to_rank_0(site, apart):
    weights = write_model(site.folder)
    x, _ = mask_samples(20, 0)
    write_inputs(site.folder / "in.h5", x)
    folder = site.folder / "results"
    folder.mkdir()
    ranks = on_hosts("a", "a", "b", "c") if apart == "other hosts" else [Rank(), *2 * [with_tmpfs(folder, "1m")]]
    run = site.start(ranks, command=["predict", "--input=in.h5", "--output=results/p.h5"])
    assert "rank 0 writes for 2 ranks" in run.wait().succeeded().stdout
    np.testing.assert_allclose(read_predictions(folder)[0], mask_logits(weights, x), atol=1e-5)


def test_passes_shrink_to_fit_a_small_gpu(hpctrain, tmp_path):
    weights = write_model(tmp_path, {"train": {"batch": 128}}, outputs=64)
    x, _ = mask_samples(40, 0, (64, 64))
    write_inputs(tmp_path / "in.h5", x)
    result = hpctrain.run(*PREDICT, "in.h5", device="cuda", simulator=["--memory", "64M"]).succeeded()
    assert "passes of up to 40 samples" not in result.stdout
    np.testing.assert_allclose(read_predictions(tmp_path)[0], mask_logits(weights, x), atol=1e-5)


def test_memory_does_not_grow_with_the_data(hpctrain, tmp_path):
    write_model(tmp_path, outputs=8)
    write_inputs(tmp_path / "in.h5", mask_samples(50, 0, (64, 64))[0])
    script = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    kib = []
    for files in (1, 16):
        result = hpctrain.run(*PREDICT, *files * ["in.h5"], device="cpu", wrappers=[(sys.executable, "-c", script)])
        kib.append(int(result.succeeded().stdout.split()[-1]))
    assert (tmp_path / "p.h5").stat().st_size > 100e6
    assert kib[1] - kib[0] < 16 << 10


def test_a_stopped_job_keeps_the_old_file_and_the_next_finishes_its_work(hpctrain, tmp_path):
    weights = write_model(tmp_path)
    x, _ = mask_samples(10000, 0, (1, 1))
    write_inputs(tmp_path / "in.h5", x)
    (tmp_path / "p.h5").write_bytes(OLD)
    before = snapshot(tmp_path)
    job = hpctrain.start(*PREDICT, *100 * ["in.h5"], ranks=2)
    job.wait_until(lambda: "predicting" in job.stdout)
    os.kill(job.rank_pid(1), signal.SIGUSR1)
    assert job.wait().code == 75
    # The job scripts requeue a job that says so.
    assert re.search(r"stopped at .*, after [1-9]", job.stdout)
    (unfinished,) = tmp_path.glob(".p.h5.*.tmp")
    assert snapshot(tmp_path) == before | {unfinished: unfinished.read_bytes()}
    assert "resuming at" in hpctrain.run(*PREDICT, *100 * ["in.h5"], "--set=train.batch=999").succeeded().stdout
    np.testing.assert_allclose(
        read_predictions(tmp_path)[0], np.tile(mask_logits(weights, x), (100, 1, 1, 1)), atol=1e-5
    )
    assert snapshot(tmp_path).keys() == before.keys()


def test_what_a_killed_job_left_is_removed_by_the_next(hpctrain, tmp_path):
    write_model(tmp_path)
    write_inputs(tmp_path / "in.h5", mask_samples(2, 0)[0])
    for name in (".p.h5.0123456789abcdef.tmp", ".p.h5.2.0123456789abcdef.tmp"):
        (tmp_path / name).touch()
    hpctrain.run(*PREDICT, "in.h5").succeeded()
    assert [path.name for path in tmp_path.glob(".*")] == [".p.h5.2.0123456789abcdef.tmp"]


def test_predictions_that_are_not_finite_are_written_but_are_no_success(hpctrain, tmp_path):
    write_model(tmp_path, {"layers": {"grow": "scale 1e30"}})
    x, _ = mask_samples(3, 0)
    x[1, :, 0, 0] = 1e20, 0, 0
    write_inputs(tmp_path / "in.h5", x)
    hpctrain.run(*PREDICT, "in.h5", ranks=2).refused(70, "p.h5", "4 values of NaN or infinity")
    assert np.isfinite(read_predictions(tmp_path)[0]).all(axis=(1, 2, 3)).tolist() == [True, False, True]


def test_a_late_bad_value_keeps_the_old_file(hpctrain, tmp_path, device):
    write_model(tmp_path)
    x, _ = mask_samples(40, 0)
    x[38, 0, 0, 0] = np.nan
    write_inputs(tmp_path / "in.h5", x)
    (tmp_path / "p.h5").write_bytes(OLD)
    before = snapshot(tmp_path)
    hpctrain.run(*PREDICT, "in.h5", ranks=3, device=device).refused(65, "in.h5", "row 38", "NaN")
    assert snapshot(tmp_path) == before


def test_predictions_that_do_not_fit_are_refused_before_the_work(site):
    write_model(site.folder)
    write_inputs(site.folder / "in.h5", mask_samples(100, 0, (32, 32))[0])
    (site.folder / "small").mkdir()
    command = ["predict", "--input=in.h5", "--output=small/p.h5"]
    result = site.start(with_tmpfs(site.folder / "small", "1m"), command=command).wait()
    result.refused(74, "need 1.6 MiB")
    assert "predicting" not in result.stdout


REFUSALS = {
    "no input": (["--output=p.h5"], 64, "--input"),
    "no match": (["--input=absent*.h5", "--output=p.h5"], 65, "--input: no file matches absent*.h5"),
    "over an input": (["--input=*.h5", "--output=out/../in.h5"], 64, "one of the inputs"),
    "over the weights": (["--input=in.h5", "--output=out/model.safetensors"], 64, "the model is read from"),
    "no folder": (["--input=in.h5", "--output=absent/p.h5"], 74, "absent/p.h5"),
    "a folder": (["--input=in.h5", "--output=out"], 74, "not a plain file"),
    "no weights": (["--input=in.h5", "--output=p.h5", "--weights=absent"], 65, "absent cannot be read"),
    "empty weights": (["--input=in.h5", "--output=p.h5", "--weights", ""], 64, "--weights"),
    "other channels": (["--input=in.h5", "--output=p.h5", "--set=data.channels=0"], 65, "samples are 1x3x5"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_wrong_request_gets_one_error_and_changes_nothing(hpctrain, tmp_path, case):
    arguments, code, words = REFUSALS[case]
    write_model(tmp_path)
    write_inputs(tmp_path / "in.h5", mask_samples(2, 0)[0])
    before = snapshot(tmp_path)
    hpctrain.run("predict", "config.ini", *arguments, ranks=2).refused(code, words)
    assert snapshot(tmp_path) == before
