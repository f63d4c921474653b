"""Dropout and augmentation follow from the seed, the epoch and the sample alone.

The tests read the draws out of trained weights. Sample n has its picture in channel n and zeros elsewhere. A linear
layer that starts at zero, under an L1 loss whose target is out of reach, then adds each picture to its weights exactly
as it saw it. All the numbers are small and whole, so nothing is rounded.
"""

import itertools
import math
import shutil

import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config, write_safetensors, write_shards

SAMPLES, SIDE, BATCH = 32, 4, 8
PICTURE = np.arange(1.0, SIDE * SIDE + 1).reshape(SIDE, SIDE)
RECORDER = {
    "data": {"train": "pictures-*.h5"},
    "model": {"init": "zero.safetensors"},
    "layers": {"drop": "dropout 0", "record": "linear 1 bias=false"},
    "train": {"batch": BATCH, "loss": "l1", "precision": "fp32"},
    "optimizer": {"lr": BATCH},
    "output": {"dir": "out", "log_every": 1},
}
DROPOUT = {"layers": {"drop": "dropout 0.5"}}
AUGMENTATION = {"data": {"augment": "flip=HW, rot90, shift=1"}}


class Recorder:
    def __init__(self, hpctrain, *changes):
        self.hpctrain = hpctrain
        x = np.eye(SAMPLES, dtype=np.float32)[:, :, None, None] * PICTURE.astype(np.float32)
        write_shards(hpctrain.folder / "pictures", x, np.full((SAMPLES, 1), 1e6), (13, 19), ("NCHW", "NC"))
        write_safetensors(hpctrain.folder / "zero.safetensors", {"record.weight": np.zeros((1, x[0].size))})
        self.config = write_config(hpctrain.folder / "config.ini", RECORDER, *changes)

    def seen(self, run, *settings, **options):
        """Each sample's picture as the model saw it, summed over the epochs."""
        self.hpctrain.train(self.config, f"output.dir={run}", *settings, **options)
        return read_safetensors(self.hpctrain.folder / run)["record.weight"].reshape(SAMPLES, SIDE, SIDE)


def shifted(picture, down, right):
    return np.pad(picture, 1)[1 - down :, 1 - right :][:SIDE, :SIDE]


def test_draws_do_not_depend_on_the_batch_partition(hpctrain, device):
    recorder = Recorder(hpctrain, DROPOUT, AUGMENTATION, {"train": {"epochs": 2}})
    expected = recorder.seen("first")  # on the CPU, if that back end was built
    assert len(np.unique(expected, axis=0)) == SAMPLES

    for ranks, micro_batch in [(None, 3), (2, "auto"), (3, 1)]:
        seen = recorder.seen(f"ranks-{ranks}", f"train.micro_batch={micro_batch}", device=device, ranks=ranks)
        np.testing.assert_array_equal(seen, expected, f"{ranks} ranks")
    others = ["data.shuffle=none", "train.batch=16", "optimizer.lr=16", "train.precision=bf16"]
    np.testing.assert_array_equal(recorder.seen("others", *others, device=device), expected)

    assert (recorder.seen("resumed", "train.max_steps=5", device=device) != expected).any()
    np.testing.assert_array_equal(recorder.seen("resumed", device=device, ranks=2), expected)


@pytest.mark.parametrize("draws", [DROPOUT, AUGMENTATION], ids=["dropout", "augmentation"])
def test_draws_differ_by_epoch_and_seed(hpctrain, draws):
    recorder = Recorder(hpctrain, draws)
    first = recorder.seen("one")
    for other in (recorder.seen("two", "train.epochs=2") - first, recorder.seen("seed", "train.seed=1")):
        assert (other != first).any(axis=(1, 2)).mean() > 0.8


def test_dropout_keeps_the_right_fraction_and_scales_it(hpctrain):
    factors = Recorder(hpctrain, {"layers": {"drop": "dropout 0.75"}}).seen("out") / PICTURE
    assert set(factors.flat) == {0, 4}
    assert factors.mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("moves", "possible"),
    [
        ("flip", [PICTURE, PICTURE[:, ::-1]]),
        ("flip=HW", [PICTURE, PICTURE[:, ::-1], PICTURE[::-1], PICTURE[::-1, ::-1]]),
        ("rot90", [np.rot90(PICTURE, turns) for turns in range(4)]),
        ("shift=1", [shifted(PICTURE, *by) for by in itertools.product([-1, 0, 1], repeat=2)]),
    ],
    ids=["flip", "flip=HW", "rot90", "shift=1"],
)
def test_each_augmentation_gives_exactly_its_expected_images(hpctrain, moves, possible):
    recorder = Recorder(hpctrain, {"data": {"augment": moves}})
    seen = np.concatenate([recorder.seen(f"seed-{seed}", f"train.seed={seed}") for seed in range(4)])
    np.testing.assert_array_equal(np.unique(seen, axis=0), np.unique(possible, axis=0))


def test_validation_uses_neither_dropout_nor_augmentation(hpctrain, tmp_path, device):
    recorder = Recorder(hpctrain, DROPOUT, AUGMENTATION, {"data": {"validation": "copy-*.h5"}})
    for path in tmp_path.glob("pictures-*.h5"):
        shutil.copy(path, tmp_path / path.name.replace("pictures", "copy"))
    outputs = (recorder.seen("out", device=device) * PICTURE).sum(axis=(1, 2))
    (validation,) = read_metrics(tmp_path / "out", "validation")
    assert validation["loss"] == pytest.approx(1e6 - outputs.mean(), abs=0.1)


def test_gradients_pass_through_the_values_that_dropout_kept(hpctrain, tmp_path, device):
    write_shards(tmp_path / "pictures", np.zeros((1, 1)), np.full((1, 1), 1e6))
    ones = {"before.weight": np.ones((64, 1)), "before.bias": np.ones(64), "after.weight": np.ones((1, 64))}
    write_safetensors(tmp_path / "ones.safetensors", ones)
    layers = {"before": "linear 64", "drop": "dropout 0.5", "after": "linear 1 bias=false"}
    config = write_config(tmp_path / "config.ini", RECORDER | {"layers": layers})

    hpctrain.train(config, "model.init=ones.safetensors", "optimizer.lr=1", device=device)

    trained = read_safetensors(tmp_path / "out")
    assert set(trained["before.bias"]) == {1, 3}
    np.testing.assert_array_equal(trained["before.bias"], trained["after.weight"][0])


def copying_losses(hpctrain, extent, axes, train, moves, device):
    """Each step's loss, when the input is the one-hot target and the model only doubles it."""
    labels = np.random.default_rng(0).integers(0, 3, (SAMPLES, *extent))
    x = np.eye(3, dtype=np.float32)[labels]
    y, target_axes = (2 * x, f"N{axes}C") if train.get("loss") == "mse" else (labels, f"N{axes}")
    write_shards(hpctrain.folder / "pictures", x, y, axes=(f"N{axes}C", target_axes))
    write_safetensors(
        hpctrain.folder / "twice.safetensors", {"copy.weight": 2 * np.eye(3).reshape(3, 3, *[1] * len(axes))}
    )
    sections = RECORDER | {"layers": {"copy": "conv 3 kernel=1 bias=false"}}
    config = write_config(hpctrain.folder / "config.ini", sections, {"train": {"loss": None} | train})
    hpctrain.train(config, "model.init=twice.safetensors", "optimizer.lr=0", f"data.augment={moves}", device=device)
    return [step["loss"] for step in read_metrics(hpctrain.folder / "out", "step")]


RIGHT_LABEL_LOSS = math.log(1 + 2 * math.exp(-2))


@pytest.mark.parametrize(
    ("extent", "axes", "train", "moves", "loss"),
    [
        ((5, 5), "HW", {}, "flip=HW, rot90", RIGHT_LABEL_LOSS),
        ((9,), "W", {"ignore_index": -100}, "flip, shift=3", RIGHT_LABEL_LOSS),
        ((3, 5, 5), "DHW", {"ignore_index": 255}, "flip=DHW, rot90, shift=2", RIGHT_LABEL_LOSS),
        ((5, 7), "WH", {"loss": "mse"}, "flip=HW, shift=2", 0),
    ],
    ids=["labels", "ignored-1d", "ignored-3d", "values"],
)
def test_targets_are_augmented_with_the_input(hpctrain, device, extent, axes, train, moves, loss):
    assert copying_losses(hpctrain, extent, axes, train, moves, device) == pytest.approx([loss] * 4, rel=1e-5)


def test_padding_counts_in_the_loss_unless_it_is_ignored(hpctrain):
    assert min(copying_losses(hpctrain, (9,), "W", {}, "shift=3", device=None)) > 1.1 * RIGHT_LABEL_LOSS
