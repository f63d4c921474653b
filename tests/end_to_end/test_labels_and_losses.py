"""Stored labels as classes, and training that could not mean anything."""

import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config, write_hdf5
from harness.runs import approx_record, history

X = np.random.default_rng(0).normal(size=(16, 1, 6, 6)).astype("f4")
CLASSES = np.digitize(X[:, 0], [-0.5, 0.5])
BASE = {
    "data": {"train": "d.h5", "validation_fraction": 0.25},
    "train": {"precision": "fp32", "batch": 4},
    "output": {"dir": "out", "log_every": 1},
}
UNET = {"model": {"name": "unet", "width": 2, "depth": 1}}


@pytest.fixture
def configure(tmp_path):
    def write(y, *changes):
        write_hdf5(tmp_path / "d.h5", x=X, y=y)
        return write_config(tmp_path / "config.ini", BASE, *changes)

    return write


@pytest.mark.parametrize(
    ("stored", "settings", "model"),
    [
        ([0, 255, 0], [], UNET),
        ([0, 255, 0], ["train.loss=dice"], {"layers": {"head": "conv 2 kernel=1"}}),
        ([0, 255, 0], ["train.loss=bce"], UNET),
        ([53, -2, 17], ["data.classes=53, -2, 17"], UNET),
        ([7, 9, 255], ["data.classes=7, 9", "train.ignore_index=255"], UNET),
    ],
)
def test_stored_labels_train_as_their_classes_do(hpctrain, tmp_path, configure, stored, settings, model, device):
    plain = [0, 1, 0] if stored[0] == 0 else [0, 1, 255] if stored[2] == 255 else [0, 1, 2]
    others = [setting for setting in settings if "classes" not in setting]
    hpctrain.train(configure(np.take(plain, CLASSES), model), "output.dir=plain", *others, device=device)
    config = configure(np.take(stored, CLASSES), model)
    hpctrain.train(config, *settings, device=device)
    assert history(tmp_path / "out") == history(tmp_path / "plain")
    assert hpctrain.evaluate(config) == approx_record(read_metrics(tmp_path / "out", "validation")[-1], rel=1e-4)


def test_255_is_a_class_number_beside_other_labels_or_when_asked(hpctrain, tmp_path, configure):
    hpctrain.train(configure(np.take([0, 1, 255], CLASSES), UNET))
    assert len(read_safetensors(tmp_path / "out")["head.bias"]) == 256
    config = configure(np.take([0, 0, 255], CLASSES), UNET)
    assert "conv 2 kernel=1" in hpctrain.run("model", config).succeeded().stdout
    assert "conv 256 kernel=1" in hpctrain.run("model", config, "--set=data.classes=labels").succeeded().stdout


def test_a_label_that_is_not_listed_is_refused(hpctrain, configure):
    config = configure(np.take([0, 17, 53], CLASSES), UNET)
    hpctrain.run(config, "--set=data.classes=0, 17").refused(65, "d.h5", "label 53", "data.classes")
    hpctrain.run(config, "--set=data.classes=0, 17, 53", "--set=model.outputs=2").refused(78, "3 classes", "2 outputs")


def test_masks_of_255_and_masks_of_1_do_not_go_together(hpctrain, tmp_path, configure):
    write_hdf5(tmp_path / "v.h5", x=X, y=CLASSES % 2)
    config = configure(255 * (CLASSES % 2), UNET, {"data": {"validation": "v.h5", "validation_fraction": None}})
    hpctrain.run(config).refused(65, "data.train hold only 0 and 255")


LABELS = np.arange(16) % 2
MEANINGLESS = {
    "one output": (LABELS, {"layers": {"fc": "linear 1"}}, 78, "one class"),
    "one label": (LABELS * 0 + 1, {"model": {"name": "mlp"}}, 78, "one class"),
    "one label and two outputs": (LABELS * 0, {"layers": {"fc": "linear 2"}}, 78, "one class"),
    "the other class ignored": (
        np.take([0, 0, 255], CLASSES),
        UNET | {"train": {"ignore_index": 255}},
        78,
        "one class",
    ),
    "all ignored": (CLASSES * 0, UNET | {"train": {"ignore_index": 0}}, 65, "ignored"),
    "sigmoid and bce": (LABELS, {"layers": {"fc": "linear 1", "p": "sigmoid"}, "train": {"loss": "bce"}}, 78, "'p'"),
    "sigmoid, pooled": (LABELS, {"layers": {"c": "conv 2", "p": "sigmoid", "g": "global_avgpool"}}, 78, "sigmoid 'p'"),
    "softmax": (LABELS, {"layers": {"fc": "linear 2", "p": "softmax"}}, 78, "softmax 'p'"),
    "softmax, pooled": (LABELS, {"layers": {"c": "conv 2", "p": "softmax", "g": "global_avgpool"}}, 78, "softmax 'p'"),
    "softmax of one": (LABELS, {"layers": {"c": "conv 1", "p": "softmax", "fc": "linear 2"}}, 78, "only ones"),
    "layer norm": (LABELS, {"layers": {"c": "conv 1", "n": "layernorm", "fc": "linear 2"}}, 78, "only its bias"),
    "batch norm": (LABELS, {"layers": {"fc": "linear 2", "n": "batchnorm"}, "train": {"micro_batch": 1}}, 78, "'n'"),
    "instance norm": (LABELS, {"layers": {"c": "conv 2 kernel=6", "n": "instancenorm"}}, 78, "single values"),
}


@pytest.mark.parametrize("case", MEANINGLESS)
def test_a_setup_that_cannot_learn_is_refused(hpctrain, tmp_path, configure, case):
    y, sections, code, words = MEANINGLESS[case]
    hpctrain.run(configure(y, sections)).refused(code, words)
    assert not (tmp_path / "out/metrics.jsonl").exists()


def test_a_sigmoid_may_end_a_model_of_values(hpctrain, configure):
    hpctrain.train(configure(LABELS, {"layers": {"fc": "linear 1", "p": "sigmoid"}, "train": {"loss": "mse"}}))


def test_check_reads_every_sample_of_both_splits(hpctrain, tmp_path, configure, device):
    config = configure(CLASSES, {"layers": {"head": "conv 3 kernel=1"}})
    assert "read all of the validation data" in hpctrain.run("check", config, device=device).succeeded().stdout
    for row in (0, 15):
        labels = CLASSES.copy()
        labels[row, 5, 5] = 3
        write_hdf5(tmp_path / "d.h5", x=X, y=labels)
        hpctrain.run("check", config, "--set=data.validation_split=tail", device=device).refused(
            65, f"row {row}", "label 3"
        )
