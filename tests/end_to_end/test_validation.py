"""The metrics of a validation, against numpy."""

import json

import numpy as np
import pytest

from harness.files import read_metrics, write_shards
from harness.masks import IGNORED, mask_logits, mask_samples, write_masks
from harness.runs import approx_record, checkpoint_steps
from harness.sweeps import read_table


def test_iou_and_the_confusion_matrix_are_of_the_latest_validation_on_all_ranks(hpctrain, tmp_path, device):
    config = write_masks(tmp_path, {"train": {"best_metric": "iou"}})
    result = hpctrain.train(config, ranks=3, device=device)
    x, y = mask_samples(53, 1)
    counts = np.zeros((4, 4), int)
    np.add.at(counts, (y[y != IGNORED], mask_logits(tmp_path / "out", x).argmax(1)[y != IGNORED]), 1)
    assert json.loads((tmp_path / "out/confusion.json").read_text()) == {"step": 6, "counts": counts.tolist()}

    unions = counts.sum(0) + counts.sum(1) - counts.diagonal()
    records = read_metrics(tmp_path / "out", "validation")
    assert records[-1]["iou"] == pytest.approx(np.mean(counts.diagonal()[unions > 0] / unions[unions > 0]))
    assert records[-1]["accuracy"] == pytest.approx(counts.trace() / counts.sum())
    dice = 2 * counts.diagonal()[:3] / (counts.sum(0) + counts.sum(1))[:3]
    assert records[-1]["dice_by_class"] == pytest.approx([*dice, None])
    assert records[-1]["dice"] == pytest.approx(dice[1:].mean())
    best = max(records, key=lambda record: record["iou"])
    assert best["iou"] > records[0]["iou"]
    assert f"the best validation iou was {best['iou']:.4g}, at step {best['step']}" in result.stdout

    hpctrain.run(config, "--fresh", "--set=train.max_steps=1").succeeded()
    assert [path.parent.name for path in tmp_path.rglob("confusion.json")] == ["earlier-1"]


@pytest.mark.parametrize("loss", ["cross_entropy", "dice"])
def test_validation_data_whose_labels_are_all_ignored_is_refused(hpctrain, tmp_path, loss, device):
    config = write_masks(tmp_path, {"data": {"validation": "blank-0.h5"}, "train": {"loss": loss}})
    x, y = mask_samples(4, 2)
    write_shards(tmp_path / "blank", x, np.full_like(y, IGNORED))
    hpctrain.run(config, ranks=2, device=device).refused(65, "blank-0.h5", "ignored")
    # Here only the validation itself can tell, and the steps before it are kept.
    hpctrain.run(config, "--set=data.classes=labels", ranks=2, device=device).refused(65, "validation", "ignored")
    assert checkpoint_steps(tmp_path / "out") == [2]
    assert not read_metrics(tmp_path / "out", "validation")


def test_bce_reports_accuracy(hpctrain, tmp_path, device):
    changes = {"layers": {"head": "conv 3 kernel=1"}, "train": {"loss": "bce", "ignore_index": None}}
    config = write_masks(tmp_path, changes, {"data": {"train": "signs-0.h5", "validation": "signs-1.h5"}})
    x, _ = mask_samples(14, 2)
    write_shards(tmp_path / "signs", x, (x > 0).astype(np.float32), (7, 7))
    x = x[7:]
    hpctrain.train(config, ranks=2, device=device)
    last = read_metrics(tmp_path / "out", "validation")[-1]
    assert last.keys() == {"event", "step", "epoch", "samples", "loss", "accuracy", "auroc", "auprc", "baseline"}
    above = (x > 0).mean((0, 2, 3))
    assert last["baseline"] == pytest.approx(
        {"accuracy": np.maximum(above, 1 - above).mean(), "auroc": 0.5, "auprc": above.mean()}
    )
    assert last["accuracy"] == pytest.approx(np.mean((mask_logits(tmp_path / "out", x) > 0) == (x > 0)))


def test_a_model_that_finds_no_lesion_is_shown_to_be_no_better_than_the_baseline(hpctrain, tmp_path, device):
    config = write_masks(tmp_path, {"layers": {"head": "conv 2 kernel=1"}})
    for name, count in (("train", 6), ("validation", 53)):
        y = np.zeros((count, 3, 5), np.uint8)
        y[:, 0, 0], y[:, 1] = 1, IGNORED
        write_shards(tmp_path / f"lesions-{name}", np.zeros((count, 3, 3, 5), np.float32), y)
    files = ("data.train=lesions-train-0.h5", "data.validation=lesions-validation-0.h5")
    log = hpctrain.train(config, *files, ranks=2, device=device).stdout
    last = read_metrics(tmp_path / "out", "validation")[-1]
    trivial = approx_record(
        {"accuracy": 0.9, "iou": 0.45, "dice": 0, "dice_by_class": [18 / 19, 0], "auroc": 0.5, "auprc": 0.1}, rel=1e-9
    )
    assert last["baseline"] == trivial
    assert {key: last[key] for key in trivial} == trivial
    assert "accuracy 0.9 (baseline 0.9)  iou 0.45 (baseline 0.45)  dice 0 (baseline 0)" in log
    report = (tmp_path / "out/report.html").read_text()
    assert report.count("no better than the baseline") == 5
    assert "baseline iou 0.45<" in report


def test_validation_data_without_foreground_has_no_dice_to_rank_by(hpctrain, tmp_path):
    config = write_masks(tmp_path, {"data": {"validation": "empty-0.h5"}})
    write_shards(tmp_path / "empty", mask_samples(4, 0)[0], np.zeros((4, 3, 5), np.uint8))
    hpctrain.run(config, "--set=train.best_metric=dice", ranks=2).refused(65, "no class other than 0")
    hpctrain.train(config, "output.dir=by_loss")
    assert "dice" not in read_metrics(tmp_path / "by_loss", "validation")[-1]["baseline"]


def test_the_baseline_of_one_label_a_sample_is_the_commonest(hpctrain, tmp_path):
    config = write_masks(tmp_path, {"layers": {"head": "linear 200"}})
    write_shards(tmp_path / "few", mask_samples(6, 2)[0], np.array([0, 150, 150, IGNORED, 150, 7]))
    write_shards(tmp_path / "more", mask_samples(6, 3)[0], np.arange(6))
    hpctrain.train(config, "data.train=more-0.h5", "data.validation=few-0.h5")
    assert read_metrics(tmp_path / "out", "validation")[-1]["baseline"] == {"accuracy": 0.6}


def test_the_baseline_of_values_is_each_channels_mean(hpctrain, tmp_path, device):
    changes = {"layers": {"head": "conv 3 kernel=1"}, "train": {"loss": "mse", "ignore_index": None}}
    data = {"train": "values-0.h5", "validation": "values-1.h5", "target_std": 2}
    config = write_masks(tmp_path, changes, {"data": data})
    x, _ = mask_samples(59, 2)
    y = x**2 + np.array([0, 3, -5], np.float32)[:, None, None]
    write_shards(tmp_path / "values", x, y, (6, 53))
    hpctrain.train(config, ranks=2, device=device)
    errors = (y[6:] - y[6:].mean((0, 2, 3), keepdims=True)) / 2
    stored = {"rmse": 2 * np.mean(errors**2) ** 0.5, "rmse_by_channel": list(2 * np.mean(errors**2, (0, 2, 3)) ** 0.5)}
    expected = approx_record({"loss": np.mean(errors**2), "mae": np.abs(errors).mean()} | stored, rel=1e-5)
    records = read_metrics(tmp_path / "out", "validation")
    assert [record["baseline"] for record in records] == [expected] * 3
    assert records[-1]["mae"] == pytest.approx(np.abs(mask_logits(tmp_path / "out", x[6:]) - y[6:] / 2).mean(), 1e-5)
    assert hpctrain.evaluate(config, device=device) == approx_record(records[-1], rel=1e-5)


def test_the_highest_dice_is_the_best_model_and_the_best_trial(hpctrain, tmp_path):
    sweep = {"sweep": {"optimizer.lr": "0 | 0.5", "metric": "dice"}}
    hpctrain.train(write_masks(tmp_path, {"train": {"loss": "dice", "best_metric": "dice"}}, sweep))
    first, second = read_table(tmp_path / "out")
    assert float(first["dice"]) > float(second["dice"])
    assert first["optimizer.lr"] == "0.5"
    records = read_metrics(tmp_path / "out/trial-001", "validation")
    best = hpctrain.evaluate("config.ini", "--weights=best")
    assert best["dice"] == pytest.approx(max(record["dice"] for record in records))
    assert best["dice"] > records[0]["dice"]


def test_dice_needs_a_class_for_each_position(hpctrain, tmp_path):
    config = write_masks(tmp_path, {"layers": {"head": "linear 6"}, "train": {"best_metric": "dice"}})
    write_shards(tmp_path / "plain", mask_samples(12, 3)[0], np.arange(12) % 6, (6, 6))
    result = hpctrain.run(config, "--set=data.train=plain-0.h5", "--set=data.validation=plain-1.h5")
    result.refused(78, "train.best_metric = dice", "each position")
