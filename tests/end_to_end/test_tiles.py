"""`predict`, `evaluate` and validation cover samples of any size with blended tiles."""

import json
import os
import signal
import sys

import h5py
import numpy as np
import pytest

from harness.files import read_dataset, read_metrics, read_safetensors
from harness.formats import write_netcdf
from harness.runs import snapshot
from harness.site import on_hosts
from harness.volumes import blend, softmax, write_job, write_volume

PREDICT = ("predict", "config.ini", "--weights=w.safetensors", "--output=p.h5", "--input=v-*.h5")
SIZES = {
    1: ([12], [(301,), (12,), (7,)]),
    2: ([6, 4], [(31, 70), (3, 9), (1, 4)]),
    3: ([4, 6, 5], [(11, 7, 12), (3, 23, 4), (4, 6, 5)]),
}


def write_volumes(folder, shapes, **storage):
    random = np.random.default_rng(1)
    pairs = [(random.normal(size=shape).astype(np.float32), random.choice([0, 1, 2, 9], shape)) for shape in shapes]
    for index, pair in enumerate(pairs):
        write_volume(folder / f"v-{index}.h5", *pair, **storage)
    return pairs


def read_group(path):
    with h5py.File(path) as file:
        return [file[f"predictions/{index}"][...] for index in range(len(file["predictions"]))]


@pytest.mark.parametrize(("rank", "overlap"), [(1, 0.5), (2, 0), (3, 0.25)])
def test_unequal_samples_are_blended_to_the_same_file_on_any_ranks(hpctrain, tmp_path, device, rank, overlap):
    patch, shapes = SIZES[rank]
    weight = write_job(tmp_path, patch, {"data": {"overlap": overlap}})
    pairs = write_volumes(tmp_path, shapes, compression="gzip")
    hpctrain.run(*PREDICT, device=device).succeeded()
    for found, (raw, _) in zip(read_group(tmp_path / "p.h5"), pairs, strict=True):
        np.testing.assert_allclose(found, blend(weight, raw, patch, overlap), atol=1e-5)
    alone = (tmp_path / "p.h5").read_bytes()
    hpctrain.run(*PREDICT, ranks=3, device=device).succeeded()
    assert (tmp_path / "p.h5").read_bytes() == alone


def test_probabilities_and_stored_labels_replace_logits(hpctrain, tmp_path):
    weight = write_job(tmp_path, [4, 6, 5], {"data": {"classes": "0, 17, 300"}})
    logits = np.array([blend(weight, raw, [4, 6, 5]) for raw, _ in write_volumes(tmp_path, 2 * [(9, 7, 8)])])
    hpctrain.run(*PREDICT, "--as=labels").succeeded()
    with h5py.File(tmp_path / "p.h5") as file:
        assert (file["predictions"].dtype, file["predictions"].attrs["axes"]) == (np.int16, "NDHW")
        assert np.array_equal(file["predictions"], np.array([0, 17, 300])[logits.argmax(1)])
    hpctrain.run(*PREDICT, "--as=probabilities").succeeded()
    np.testing.assert_allclose(read_dataset(tmp_path / "p.h5"), list(map(softmax, logits)), atol=1e-5)

    flags = ("--set=train.loss=bce", "--set=data.classes=")
    hpctrain.run(*PREDICT, *flags, "--as=probabilities").succeeded()
    np.testing.assert_allclose(read_dataset(tmp_path / "p.h5"), 1 / (1 + np.exp(-logits)), atol=1e-5)
    hpctrain.run(*PREDICT, *flags, "--as=labels").succeeded()
    assert np.array_equal(read_dataset(tmp_path / "p.h5"), logits > 0)
    hpctrain.run(*PREDICT, "--set=train.loss=mse", flags[1], "--as=labels").refused(64, "--as", "values")


def test_any_storage_gives_the_same_tiles(hpctrain, tmp_path):
    """The first two files have their kept channel last, and the others are netCDF's, packed and transposed."""
    raw = np.random.default_rng(2).integers(0, 100, (9, 8, 11))
    data = {"input_axes": "DHWC", "channels": 1, "mean": 50, "std": 20}
    weight = write_job(tmp_path, [4, 6, 5], {"data": data})
    both = np.stack([-raw, raw], -1)
    write_volume(tmp_path / "v-0.h5", both.astype(">i2"))
    write_volume(tmp_path / "v-1.h5", both.astype("f8"), chunks=(2, 3, 4, 1))
    with h5py.File(tmp_path / "v-2.h5", "w") as file:
        layout = h5py.VirtualLayout(both.shape, "f8")
        layout[:] = h5py.VirtualSource("v-1.h5", "raw", both.shape)
        file.create_virtual_dataset("raw", layout)
    wanted = blend(weight, (raw - 50) / 20, [4, 6, 5])
    hpctrain.run(*PREDICT).succeeded()
    np.testing.assert_allclose(read_dataset(tmp_path / "p.h5"), 3 * [wanted], atol=1e-5)

    write_netcdf(tmp_path / "a.nc", raw=("z y x c", both))
    write_netcdf(tmp_path / "b.nc", raw=("c x z y", 2 * both.transpose(3, 2, 0, 1).astype("i2"), {"scale_factor": 0.5}))
    hpctrain.run(*PREDICT[:-1], "--input=*.nc").succeeded()
    np.testing.assert_allclose(read_dataset(tmp_path / "p.h5"), 2 * [wanted], atol=1e-5)


def test_ranks_that_cannot_share_the_file_send_their_slabs_to_rank_0(site):
    weight = write_job(site.folder, [4, 6, 5])
    ((raw, _),) = write_volumes(site.folder, [(20, 9, 8)])
    run = site.start(on_hosts("a", "b", "c"), command=["predict", "--input=v-0.h5", *PREDICT[2:-1]])
    assert "rank 0 writes for 2 ranks" in run.wait().succeeded().stdout
    np.testing.assert_allclose(read_dataset(site.folder / "p.h5")[0], blend(weight, raw, [4, 6, 5]), atol=1e-5)


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_scores_are_those_of_the_blended_samples(hpctrain, tmp_path, device, ranks):
    patch, shapes = SIZES[3]
    train = {"loss": "dice + 0.5*cross_entropy", "ignore_index": 9, "class_weights": "1, 2, 4"}
    weight = write_job(tmp_path, patch, {"data": {"validation": "v-*.h5"}, "train": train})
    pairs = write_volumes(tmp_path, shapes)
    p = [softmax(blend(weight, raw, patch)[:, label != 9]) for raw, label in pairs]
    t = [label[label != 9] == np.arange(3)[:, None] for _, label in pairs]
    dice = np.mean([1 - (2 * (a * b).sum(1) + 1) / ((a + b).sum(1) + 1) for a, b in zip(p, t, strict=True)])
    p, t = np.hstack(p), np.hstack(t)
    weighted, found = t * [[1], [2], [4]], p == p.max(0)
    record = hpctrain.evaluate("config.ini", "--weights=w.safetensors", ranks=ranks, device=device)
    assert record["samples"] == 3
    assert record["loss"] == pytest.approx(dice - 0.5 * (weighted * np.log(p)).sum() / weighted.sum(), rel=1e-5)
    assert record["accuracy"] == pytest.approx((found & t).sum() / t.sum())
    assert record["dice_by_class"] == pytest.approx(2 * (found & t).sum(1) / (found.sum(1) + t.sum(1)))
    assert record["baseline"]["accuracy"] == pytest.approx(t.sum(1).max() / t.sum())


def test_a_run_validates_values_by_tiles_and_keeps_slices(hpctrain, tmp_path, device):
    data = {"validation": "held.h5", "target_mean": 1, "target_std": 2}
    write_job(tmp_path, [4, 6, 5], {"data": data, "train": {"loss": "mse", "epochs": 2}})
    random = np.random.default_rng(0)
    for name, shape in ("v-0.h5", (5, 9, 4)), ("held.h5", (7, 8, 13)):
        raw, values = random.normal(size=shape), random.normal(size=(3, *shape)) + np.arange(3).reshape(3, 1, 1, 1)
        write_volume(tmp_path / name, raw, values)
    hpctrain.train("config.ini", ranks=2, device=device)
    tensors = read_safetensors(tmp_path / "out")
    output = blend(tensors["head.weight"], raw, [4, 6, 5]) + tensors["head.bias"].reshape(3, 1, 1, 1)
    wanted = (values - 1) / 2
    record = read_metrics(tmp_path / "out", "validation")[-1]
    assert record["loss"] == pytest.approx(np.mean((output - wanted) ** 2), rel=1e-5)
    assert record["baseline"]["loss"] == pytest.approx(wanted.var((1, 2, 3)).mean(), rel=1e-5)
    (plane,) = json.loads((tmp_path / "out/slices.json").read_text())["slices"]
    for name, volume in {"input": raw, "truth": wanted[0], "prediction": output[0]}.items():
        np.testing.assert_allclose(plane[name], volume[plane["depth"]].ravel(), rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(hpctrain.predict("config.ini", "held.h5", device=device)[0], 2 * output + 1, atol=1e-4)


def test_jobs_that_run_out_of_time_finish_the_same_file_between_them(hpctrain, tmp_path, device):
    # A round ends at 4 MiB of predictions, so that the first jobs cannot finish on any machine.
    write_job(tmp_path, [16, 32, 32], {"layers": {"wide": "concat from=head,head,head,head,head,head,head,head"}})
    write_volumes(tmp_path, [(150, 32, 40), (10, 20, 20)])
    hpctrain.run(*PREDICT, device=device).succeeded()
    unbroken = (tmp_path / "p.h5").read_bytes()
    (tmp_path / "p.h5").unlink()
    for ranks in (None, 2):
        result = hpctrain.run(*PREDICT, "--set=runtime.time_limit=0.001s", ranks=ranks, device=device)
        assert (result.code, (tmp_path / "p.h5").exists()) == (75, False), result
        assert ", after 0" not in result.stdout
    assert "resuming at" in hpctrain.run(*PREDICT, ranks=3, device=device).succeeded().stdout
    assert (tmp_path / "p.h5").read_bytes() == unbroken
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("change", ["input", "weights", "form"])
def test_another_job_does_not_go_on_from_unfinished_predictions(hpctrain, tmp_path, change):
    weight = write_job(tmp_path, [16, 32, 32])
    ((raw, _),) = write_volumes(tmp_path, [(600, 32, 32)])
    assert hpctrain.run(*PREDICT, "--set=runtime.time_limit=0.001s").code == 75
    if change == "input":
        write_volume(tmp_path / "v-0.h5", raw := -raw)
    elif change == "weights":
        stored = (tmp_path / "w.safetensors").read_bytes()
        (tmp_path / "w.safetensors").write_bytes(stored.replace(weight.tobytes(), (weight := -weight).tobytes()))
    (earlier,) = tmp_path.glob(".*")
    other = (*PREDICT, *(["--as=probabilities"] if change == "form" else []))
    assert "starting again" in hpctrain.run(*other, "--set=runtime.time_limit=0.001s").stdout
    assert earlier.exists()
    hpctrain.run(*other).succeeded()
    wanted = blend(weight, raw, [16, 32, 32])
    found = read_dataset(tmp_path / "p.h5")[0]
    np.testing.assert_allclose(found, softmax(wanted) if change == "form" else wanted, atol=1e-5)
    assert not list(tmp_path.glob(".*"))


def test_a_killed_job_goes_on_from_its_last_save(hpctrain, tmp_path):
    write_job(tmp_path, [4, 4, 4], {"data": {"overlap": 0.75}, "output": {"checkpoint_every": "0.01s"}})
    write_volumes(tmp_path, [(400, 24, 24)])
    job = hpctrain.start(*PREDICT, "--set=train.batch=1", ranks=2)
    job.wait_until(lambda: any(path.read_bytes().endswith(b"prgress1") for path in tmp_path.glob(".p.h5.*")))
    os.kill(job.rank_pid(0), signal.SIGKILL)
    assert job.wait().code == 128 + signal.SIGKILL
    assert "resuming at" in hpctrain.run(*PREDICT, "--set=train.batch=64").succeeded().stdout
    resumed = read_dataset(tmp_path / "p.h5")
    hpctrain.run(*PREDICT, "--set=train.batch=64").succeeded()
    np.testing.assert_allclose(resumed, read_dataset(tmp_path / "p.h5"), atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_memory_does_not_grow_with_the_volume(hpctrain, tmp_path, axis):
    write_job(tmp_path, [8, 8, 8], {"train": {"batch": 64}})
    script = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    kib = []
    for length in (600, 6000):
        write_volume(tmp_path / "v-0.h5", np.ones(np.roll([length, 32, 32], axis), np.uint8))
        result = hpctrain.run(*PREDICT, device="cpu", wrappers=[(sys.executable, "-c", script)])
        kib.append(int(result.succeeded().stdout.split()[-1]))
    assert (tmp_path / "p.h5").stat().st_size > 70e6
    assert kib[1] - kib[0] < 16 << 10


def test_a_late_bad_value_leaves_nothing(hpctrain, tmp_path):
    write_job(tmp_path, [4, 6, 5])
    raw = np.ones((40, 6, 5))
    raw[-1, 2, 2] = np.nan
    write_volume(tmp_path / "v-0.h5", raw)
    before = snapshot(tmp_path)
    hpctrain.run(*PREDICT, ranks=2).refused(65, "v-0.h5", "NaN")
    assert snapshot(tmp_path) == before
