"""Sums of losses, against numerical gradients of their definitions."""

import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config, write_safetensors, write_shards
from harness.masks import IGNORED, MASKS, mask_samples, write_masks
from harness.runs import assert_same_run
from harness.sweeps import read_table
from harness.toy import assert_same_model

START = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)  # each row is three weights and a bias
PLAIN_STEPS = {
    "data": {"shuffle": "none"},
    "model": {"init": "start.safetensors"},
    "optimizer": {"name": "sgd", "momentum": 0, "weight_decay": 0, "schedule": "constant", "lr": 0.5},
    "output": {"log_every": 1},
}


def outputs(model, x):
    return np.einsum("oc,nchw->nohw", model[:, :3], x) + model[:, 3, None, None]


def dice_and_entropy(logits, y, weights):
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    t = y[:, None] == np.arange(4)[:, None, None]
    kept = p * (y != IGNORED)[:, None]
    dice = 1 - np.mean((2 * (kept * t).sum((2, 3)) + 1) / ((kept + t).sum((2, 3)) + 1))
    weighted = t * np.array(weights)[:, None, None]
    return dice, -(weighted * np.log(p)).sum() / weighted.sum() if weighted.any() else 0


def configure(folder, x, y, *changes):
    write_shards(folder / "train", x, y)
    write_shards(folder / "validation", x, y)
    write_safetensors(
        folder / "start.safetensors", {"head.weight": START[:, :3, None, None].copy(), "head.bias": START[:, 3].copy()}
    )
    return write_config(folder / "config.ini", MASKS, PLAIN_STEPS, *changes)


def assert_descends(folder, loss, x, y, batch):
    """One epoch of plain SGD, and its validation on the same samples."""
    model, losses = START.astype(np.float64), []
    for first in range(0, len(x), batch):
        inputs, targets = x[first : first + batch], y[first : first + batch]
        losses.append(loss(outputs(model, inputs), targets))
        nudges = 1e-6 * np.eye(16).reshape(16, 4, 4)
        rises = [loss(outputs(model + d, inputs), targets) - loss(outputs(model - d, inputs), targets) for d in nudges]
        model = model - 0.5 * np.reshape(rises, (4, 4)) / 2e-6
    assert [step["loss"] for step in read_metrics(folder, "step")] == pytest.approx(losses, rel=1e-5, abs=1e-7)
    tensors = read_safetensors(folder)
    np.testing.assert_allclose(np.c_[tensors["head.weight"][..., 0, 0], tensors["head.bias"]], model, atol=1e-5)
    assert read_metrics(folder, "validation")[-1]["loss"] == pytest.approx(loss(outputs(model, x), y), rel=1e-5)


@pytest.mark.parametrize(
    ("ignores", "weights", "ranks"),
    [(True, [1, 1, 1, 1], 3), (True, [0, 2, 0.5, 1], None), (False, [1, 1, 1, 1], None)],
)
def test_dice_and_cross_entropy_are_each_a_mean_over_the_batch(hpctrain, tmp_path, ignores, weights, ranks, device):
    """Of the batches one is all ignored, one all of the class that may weigh nothing, and one too short for 3 ranks."""
    x, y = mask_samples(22, 0)
    y[0, :2], y[4:8], y[8:12] = IGNORED, IGNORED, 0
    y = y if ignores else y % 4
    train = {
        "loss": "0.5*cross_entropy + 2*dice",
        "batch": 4,
        "epochs": 1,
        "ignore_index": IGNORED if ignores else None,
    }
    train["class_weights"] = ", ".join(map(str, weights)) if 0 in weights else None
    hpctrain.train(configure(tmp_path, x, y, {"train": train}), ranks=ranks, device=device)
    assert_descends(tmp_path / "out", lambda z, t: np.dot([2, 0.5], dice_and_entropy(z, t, weights)), x, y, 4)


def test_losses_on_values_add_up(hpctrain, tmp_path, device):
    x, _ = mask_samples(10, 0)
    y = np.random.default_rng(1).normal(size=(10, 4, 3, 5)).astype(np.float32)
    train = {"loss": "huber*3 + 0.25*mse + 1e-1*l1", "batch": 3, "epochs": 1, "ignore_index": None}
    hpctrain.train(configure(tmp_path, x, y, {"train": train}), ranks=2, device=device)

    def loss(z, t):
        error = np.abs(z - t)
        return np.mean(0.25 * error**2 + 0.1 * error + 3 * np.where(error < 1, error**2 / 2, error - 0.5))

    assert_descends(tmp_path / "out", loss, x, y, 3)
    baseline = read_metrics(tmp_path / "out", "validation")[-1]["baseline"]
    assert baseline["loss"] == pytest.approx(loss(y.mean((0, 2, 3), keepdims=True), y), rel=1e-5)


@pytest.mark.parametrize("setting", ["train.ignore_index=255", "train.class_weights=3, 1, 0.5, 2"])
def test_labels_are_weighed_as_augmentation_leaves_them(hpctrain, tmp_path, setting):
    """One step of a sum moves the weights as far as one step of each term does together."""
    x, y = mask_samples(6, 0, (5, 5))
    changes = {"data": {"augment": "flip=HW, rot90, shift=2"}, "train": {"batch": 6, "epochs": 1, "ignore_index": None}}
    config = configure(tmp_path, x, y if "ignore" in setting else y % 4, changes)
    moves = []
    for loss in ("dice", "cross_entropy", "dice + cross_entropy"):
        settings = [] if loss == "dice" and "weights" in setting else [setting]
        hpctrain.train(config, f"train.loss={loss}", f"output.dir={len(moves)}", *settings)
        moves.append(read_safetensors(tmp_path / str(len(moves)))["head.bias"] - START[:, 3])
    np.testing.assert_allclose(moves[2], moves[0] + moves[1], atol=1e-6)


def test_the_labels_of_all_passes_are_weighed_before_the_first(hpctrain, tmp_path):
    """The small GPU takes more passes for a step than a loader has buffers otherwise."""
    x, y = mask_samples(20, 0, (64, 64))
    y[::3, :50] = IGNORED
    layers = {"layers": {"wide": "upsample 8", "narrow": "avgpool kernel=8"}}
    train = {"loss": "dice + cross_entropy", "batch": 6, "micro_batch": 1, "epochs": 1}
    config = configure(tmp_path, x, y, layers, {"data": {"validation": None}, "train": train})
    hpctrain.train(config, "output.dir=roomy", device="cuda")
    small_gpu = {"device": "cuda", "simulator": ("--memory", "40M")}
    hpctrain.run(config, "--set=train.micro_batch=2", **small_gpu).refused(69, "train.micro_batch = 1")
    hpctrain.train(config, **small_gpu)
    assert_same_model(tmp_path / "out", tmp_path / "roomy")


def test_a_sum_resumes_and_evaluates_however_it_is_spelt(hpctrain, tmp_path, device):
    config = write_masks(tmp_path, {"train": {"loss": "dice + 0.5*cross_entropy"}, "output": {"log_every": 1}})
    hpctrain.train(config, "output.dir=unbroken", device=device)
    hpctrain.train(config, "train.max_steps=3", device=device)
    hpctrain.run(config, "--set=train.loss=dice + cross_entropy").refused(78, "train.loss", "dice + 0.5*cross_entropy")
    hpctrain.train(config, "train.loss=Cross_Entropy * 1/2+dice", device=device)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")
    # The weights say what their loss was.
    record = hpctrain.evaluate(write_masks(tmp_path), "--weights=out/model.safetensors", device=device)
    assert record["loss"] == pytest.approx(read_metrics(tmp_path / "out", "validation")[-1]["loss"], rel=1e-5)


def test_a_bad_label_on_one_rank_ends_all_with_one_error(hpctrain, tmp_path, device):
    x, y = mask_samples(20, 0)
    y[15, 0, 0] = 9
    config = configure(
        tmp_path, x, y, {"data": {"validation": None}, "train": {"loss": "dice + cross_entropy", "batch": 4}}
    )
    hpctrain.run(config, ranks=2, device=device).refused(65, "row 15", "label 9")
    assert len(read_metrics(tmp_path / "out", "step")) == 3


def test_a_sweep_compares_sums(hpctrain, tmp_path):
    losses = ["dice", "dice + 0.5*cross_entropy"]
    hpctrain.train(write_masks(tmp_path, {"sweep": {"train.loss": " | ".join(losses), "metric": "dice"}}))
    assert sorted((row["train.loss"], row["status"]) for row in read_table(tmp_path / "out")) == [
        (loss, "finished") for loss in losses
    ]
