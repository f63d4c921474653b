"""The metrics of a validation, against numpy."""

import json

import numpy as np
import pytest

from harness.files import read_metrics, write_shards
from harness.masks import IGNORED, mask_logits, mask_samples, write_masks
from harness.runs import checkpoint_steps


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
    best = max(records, key=lambda record: record["iou"])
    assert best["iou"] > records[0]["iou"]
    assert f"the best validation iou was {best['iou']:.4g}, at step {best['step']}" in result.stdout

    hpctrain.run(config, "--fresh", "--set=train.max_steps=1").succeeded()
    assert [path.parent.name for path in tmp_path.rglob("confusion.json")] == ["earlier-1"]


def test_validation_data_whose_labels_are_all_ignored_is_refused(hpctrain, tmp_path, device):
    config = write_masks(tmp_path, {"data": {"validation": "blank-0.h5"}})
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
    assert last.keys() == {"event", "step", "epoch", "samples", "loss", "accuracy"}
    assert last["accuracy"] == pytest.approx(np.mean((mask_logits(tmp_path / "out", x) > 0) == (x > 0)))
