"""Training on patches, and the augmentations that the loader applies."""

import json
import re

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_shards
from harness.masks import mask_samples, write_masks
from harness.runs import assert_same_run, snapshot
from harness.toy import assert_same_model
from harness.volumes import convolve, softmax, write_job, write_volume

AUGMENT = "flip=DHW, shift=1, rotate=20, zoom=0.2, gain=0.1, noise=0.1"


def write_lesions(folder, shapes=((9, 7, 12), (3, 14, 8), (6, 6, 6))):
    """The last is for validation."""
    random = np.random.default_rng(0)
    for index, shape in enumerate(shapes):
        label = np.zeros(shape, np.uint8)
        label[1:3, 2:4, 3:5], label[-1, -1, -2:] = 1, 2
        name = "held.h5" if index + 1 == len(shapes) else f"v-{index}.h5"
        write_volume(folder / name, random.normal(size=shape).astype(np.float32) * 0.3 + label, label)


def dice_and_entropy(logits, label):
    p, t = softmax(logits).reshape(3, -1), label.ravel() == np.arange(3)[:, None]
    return 1 - np.mean((2 * (p * t).sum(1) + 1) / ((p + t).sum(1) + 1)) - np.log(p[t]).mean()


@pytest.mark.parametrize("loss", ["dice + cross_entropy", "mse"])
def test_padding_is_0_after_normalising_and_counts_in_no_loss(hpctrain, tmp_path, device, loss):
    """A padded convolution sees the same in the padded patch as in the sample alone."""
    changes = {"data": {"mean": 100, "std": 50}, "model": {"init": "w.safetensors"}, "optimizer": {"lr": 0.5}}
    weight = write_job(tmp_path, [6, 7], changes, {"train": {"loss": loss}}).astype(np.float64)
    random = np.random.default_rng(0)
    raw = random.integers(0, 256, (3, 4), np.uint8)
    target = random.normal(size=(3, 3, 4)) if loss == "mse" else random.integers(0, 3, (3, 4))
    write_volume(tmp_path / "v-0.h5", raw, target)
    hpctrain.train("config.ini", device=device)

    def loss_of(weights):
        output = convolve(weights, (raw - 100.0) / 50)
        return np.mean((output - target) ** 2) if loss == "mse" else dice_and_entropy(output, target)

    assert read_metrics(tmp_path / "out", "step")[0]["loss"] == pytest.approx(loss_of(weight), rel=1e-5)
    nudges = 1e-6 * np.eye(weight.size).reshape(-1, *weight.shape)
    gradient = np.reshape([loss_of(weight + d) - loss_of(weight - d) for d in nudges], weight.shape) / 2e-6
    np.testing.assert_allclose(read_safetensors(tmp_path / "out")["head.weight"], weight - 0.5 * gradient, atol=1e-5)


def test_ranks_threads_and_resumes_change_no_patch(hpctrain, tmp_path, device):
    data = {"validation": "held.h5", "patches": 9, "foreground": 0.5, "augment": AUGMENT}
    write_job(tmp_path, [4, 6, 6], {"data": data, "train": {"loss": "dice + cross_entropy", "epochs": 2}})
    write_lesions(tmp_path)
    log = hpctrain.train("config.ini", "output.dir=unbroken", device=device).stdout
    assert "18 patches of 4x6x6" in log
    assert "indexing the foreground" in hpctrain.train("config.ini", "train.max_steps=3", device=device).stdout
    assert "indexing the foreground" not in hpctrain.train("config.ini", device=device).stdout
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")
    hpctrain.train("config.ini", "output.dir=spread", "runtime.threads=2", ranks=3, device=device)
    assert_same_model(tmp_path / "spread", tmp_path / "unbroken")

    (plane,) = json.loads((tmp_path / "out/slices.json").read_text())["slices"]
    assert (plane["depth"], sum(plane["truth"])) == (1, 4)
    assert (tmp_path / "out/report.html").read_text().count('aria-label="Prediction"') == 1


def test_an_edited_volume_is_not_resumed(hpctrain, tmp_path):
    write_job(tmp_path, [4, 6, 6], {"data": {"foreground": 0.5}})
    write_lesions(tmp_path)
    hpctrain.train("config.ini", "train.max_steps=1")
    write_lesions(tmp_path)
    hpctrain.train("config.ini", "train.max_steps=2")
    write_volume(tmp_path / "v-1.h5", np.zeros((3, 14, 8)), np.ones((3, 14, 8), np.uint8))
    hpctrain.run("config.ini").refused(78, "not the data", "v-1.h5")


def test_whole_volumes_are_held_out(hpctrain, tmp_path):
    write_job(tmp_path, [4, 6, 6], {"data": {"validation_fraction": 0.25, "patches": 4}})
    write_lesions(tmp_path, [(4 + index, 6, 7) for index in range(5)])
    assert "12 patches" in hpctrain.train("config.ini").stdout
    (record,) = read_metrics(tmp_path / "out", "validation")
    assert record["samples"] == 1
    assert hpctrain.evaluate("config.ini")["loss"] == pytest.approx(record["loss"], rel=1e-6)


@pytest.mark.parametrize(("before", "after"), [("none", "4x6x6"), ("4x6x6", "none")])
def test_held_out_samples_are_known_with_or_without_a_patch(hpctrain, tmp_path, before, after):
    write_job(tmp_path, [4, 6, 6], {"data": {"validation_fraction": 0.2, "patch": before}})
    write_lesions(tmp_path, 11 * [(5, 6, 7)])
    hpctrain.train("config.ini")
    assert hpctrain.evaluate("config.ini", f"--set=data.patch={after}")["samples"] == 2
    tuning = (
        f"data.patch={after}",
        "data.validation_fraction=0.4",
        "model.init=out/model.safetensors",
        "output.dir=tuned",
    )
    hpctrain.run("config.ini", *(f"--set={setting}" for setting in tuning)).refused(78, "were trained on")


def test_a_volume_may_have_more_values_than_any_whole_sample(hpctrain, tmp_path):
    write_job(tmp_path, [4, 6, 6], {"data": {"fill": 0}})
    with h5py.File(tmp_path / "v-0.h5", "w") as file:
        file.create_dataset("raw", (2600, 2600, 2600), np.int16, chunks=(100, 100, 100), fillvalue=-1)
    assert "3x4x6x6" in hpctrain.run("model", "config.ini").succeeded().stdout


def test_check_and_profile_take_patches(hpctrain, tmp_path):
    write_job(tmp_path, [4, 6, 6], {"data": {"validation": "held.h5", "foreground": 0.5, "augment": AUGMENT}})
    write_lesions(tmp_path)
    assert "gave the CPU's loss" in hpctrain.run("check", "config.ini", device="cuda").succeeded().stdout
    assert "3x4x6x6" in hpctrain.run("model", "config.ini").succeeded().stdout
    assert "head" in hpctrain.run("--profile", "config.ini").succeeded().stdout
    assert not (tmp_path / "out").exists()
    write_volume(tmp_path / "v-1.h5", np.full((3, 14, 8), np.inf), np.ones((3, 14, 8), np.uint8))
    hpctrain.run("check", "config.ini").refused(65, "v-1.h5", "infinity")


def test_whole_samples_are_distorted_alike_on_any_ranks(hpctrain, tmp_path, device):
    """A turn of a millionth of a degree takes the loader's way, and must train as none does."""
    config = write_masks(tmp_path, {"data": {"mean": "1, 0, -1", "std": 2}})
    write_shards(tmp_path / "train", *mask_samples(6, 0, (3, 5)))
    hpctrain.train(config, device=device)
    hpctrain.train(config, "data.augment=rotate=1e-6", "output.dir=slight", device=device)
    assert_same_model(tmp_path / "slight", tmp_path / "out")
    for ranks in (None, 3):
        hpctrain.train(
            config, "data.augment=rotate=30 zoom=0.3 noise=0.1", f"output.dir={ranks}", ranks=ranks, device=device
        )
    assert_same_model(tmp_path / "3", tmp_path / "None")
    moved = read_safetensors(tmp_path / "3")["head.weight"] - read_safetensors(tmp_path / "out")["head.weight"]
    assert np.abs(moved).max() > 0.01


def test_a_patch_that_does_not_fit_is_refused_with_one_that_does(hpctrain, tmp_path):
    layers = {"head": None, "wide": "conv 64 kernel=1", "act": "relu", "last": "conv 3 kernel=1"}
    write_job(tmp_path, [512, 700], {"layers": layers, "data": {"patches": 1}})
    write_volume(tmp_path / "v-0.h5", *2 * [np.eye(8, dtype=np.uint8)])
    small_gpu = {"device": "cuda", "simulator": ("--memory", "48M")}
    error = hpctrain.run("config.ini", **small_gpu).refused(69, "which fits")
    (patch,) = re.findall(r"data.patch = (\d+x\d+)", error)
    hpctrain.train("config.ini", f"data.patch={patch}", **small_gpu)
    predict = ("predict", "config.ini", "--input=v-0.h5", "--output=p.h5")
    hpctrain.run(*predict).refused(78, f"data.patch was {patch} in training")
    error = hpctrain.run(*predict, "--set=data.patch=2048x2048", **small_gpu).refused(69, "one tile")
    (setting,) = re.findall(r"--set (data.patch=\d+x\d+)", error)
    hpctrain.run(*predict, f"--set={setting}", **small_gpu).succeeded()


CUBE = np.ones((5, 6, 7), np.uint8)
REFUSALS = {
    "axes": (["data.patch=4x6"], None, 78, "data.patch = 4x6 is 2-D", "read as DHW"),
    "misread axes": (["data.input_axes="], None, 78, "read as NHW", "data.input_axes, as to DHW"),
    "unequal without a patch": (["data.patch="], None, 65, "v-1.h5", "data.patch"),
    "labels of another size": ([], (CUBE, CUBE[:, :, 1:]), 65, "v-1.h5, dataset label", "(5, 6, 6)", "(5, 6, 7)"),
    "one label": ([], (CUBE, np.ones(1, np.uint8)), 78, "v-1.h5", "one for each position"),
    "no foreground": (["data.foreground=0.3", "data.train=v-1.h5"], (CUBE, 0 * CUBE), 78, "data.foreground"),
    "smaller output": (["layers.head=conv 3"], None, 78, "data.patch needs", "1x4x6x6 into 3x2x4x4"),
    "foreground of values": (["data.foreground=0.3", "train.loss=mse"], None, 78, "data.foreground", "classes"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_cannot_be_cut_into_patches_gets_one_error(hpctrain, tmp_path, case):
    settings, volume, code, *words = REFUSALS[case]
    write_job(tmp_path, [4, 6, 6])
    write_lesions(tmp_path)
    if volume:
        write_volume(tmp_path / "v-1.h5", *volume)
    before = snapshot(tmp_path)
    hpctrain.run("config.ini", *(f"--set={setting}" for setting in settings), ranks=2).refused(code, *words)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("shapes", "axes", "patch"),
    [
        ([(20, 40, 50)], "DHW", "16x32x48"),
        ([(20, 40, 50), (25, 40, 50), (30, 40, 50)], "DHW", "24x32x48"),
        ([(2, 20, 40, 50), (2, 17, 33, 70)], "CDHW", "16x32x48"),
        ([(40, 50), (70, 35), (45, 45)], "HW", "32x32"),
        ([(100, 400, 400)], "DHW", "96x96x112"),
    ],
)
def test_inspect_proposes_a_patch_for_scans(hpctrain, tmp_path, shapes, axes, patch):
    for index, shape in enumerate(shapes):
        raw = np.random.default_rng(index).integers(0, 100, shape, np.uint8)
        write_volume(tmp_path / f"v-{index}.h5", raw, (raw[0] if "C" in axes else raw) > 95)
    result = hpctrain.run("inspect", "v-*.h5").succeeded()
    section = result.stdout[result.stdout.index("\n[data]\n") :]
    assert f"input_axes = {axes}\n" in section
    assert f"patch = {patch}\n" in section
    assert "foreground = 0.33\n" in section
    assert not result.messages("warning")
    (tmp_path / "config.ini").write_text(
        f"{section}[layers]\nhead = conv 2 kernel=1\n[train]\nbatch = 1\nmax_steps = 1\n"
    )
    hpctrain.train("config.ini")
