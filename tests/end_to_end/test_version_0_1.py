"""What version 0.1.0 stored goes on, and predicts, as it did under that version.

Each folder of version_0_1/ was written by it, so none is ever made again. A run was stopped by train.max_steps=4, and
the sweep had two trials. `predictions.h5` and `evaluation.json` are of that state, and the expected files are of the
run resumed to its end, or of the sweep with four trials. Each meets defaults that have changed since:

series  a time axis, whose held-out rows were spread; a default fill and values outside valid_range, which were read as
        numbers; a target whose dimensions were not matched by name
matlab  arrays that were read in their stored order; a sigmoid before bce
masks   0 and 255, which were 256 classes; a group norm, which the tensors do not tell from an instance norm
sweep   the data of `series`, in trials with different losses that were ranked by them
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness.files import read_dataset, read_metrics, read_safetensors, write_hdf5, write_safetensors
from harness.sweeps import read_table
from harness.toy import assert_same_model

STORED = Path(__file__).parent / "version_0_1"
INPUTS = {"series": "data.nc", "matlab": "data.mat", "masks": "new.h5", "sweep": "data.nc"}


def unpack(name, folder):
    shutil.copytree(STORED / name, folder, dirs_exist_ok=True)
    return folder / "config.ini"


def released_fields(record):
    added = ("dice", "dice_by_class", "baseline", "rmse", "rmse_by_channel", "auroc", "auprc")
    return {key: value for key, value in record.items() if key not in added}


def assert_predicts_as_it_did(hpctrain, name, config, *arguments, **options):
    expected = read_dataset(STORED / name / "predictions.h5")
    np.testing.assert_allclose(hpctrain.predict(config, INPUTS[name], *arguments, **options), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["series", "matlab", "masks"])
def test_a_run_predicts_and_resumes_as_it_did(hpctrain, tmp_path, name, device):
    config = unpack(name, tmp_path)
    (tmp_path / "predictions.h5").rename(tmp_path / "predicted.h5")  # which may be replaced
    assert_predicts_as_it_did(hpctrain, name, config, device=device)
    record = json.loads((tmp_path / "evaluation.json").read_text())
    assert released_fields(hpctrain.evaluate(config, device=device)) == pytest.approx(record, rel=1e-4)
    # The second resume is from a checkpoint of this version.
    hpctrain.train(config, "train.max_steps=7", device=device)
    hpctrain.train(config, device=device)
    assert_same_model(tmp_path / "out", tmp_path / "expected.safetensors")
    expected = read_metrics(tmp_path / "expected.jsonl", "validation")
    logged = [released_fields(line) for line in read_metrics(tmp_path / "out", "validation")]
    assert logged == [pytest.approx(line, rel=1e-4) for line in expected]
    assert released_fields(hpctrain.evaluate(config, device=device)) == pytest.approx(expected[-1], rel=1e-4)
    assert_predicts_as_it_did(hpctrain, name, config, "--weights=out/earlier-1/model.safetensors", device=device)


def test_a_sweep_predicts_and_gains_trials_as_it_did(hpctrain, tmp_path):
    config = unpack("sweep", tmp_path)
    assert_predicts_as_it_did(hpctrain, "sweep", config)
    hpctrain.train(config, "sweep.trials=3")
    hpctrain.train(config, "sweep.trials=4")
    with (tmp_path / "expected.csv").open(newline="") as file:
        expected = list(csv.DictReader(file))
    found = read_table(tmp_path / "out")
    assert [row["trial"] for row in found] == [row["trial"] for row in expected]
    assert [float(row["loss"]) for row in found] == pytest.approx([float(row["loss"]) for row in expected], rel=1e-4)


def test_the_resolved_configuration_serves_as_the_weights_settings(hpctrain, tmp_path):
    config = unpack("masks", tmp_path)
    bare = tmp_path / "bare.ini"
    bare.write_text("[output]\ndir = out\n[train]\nprecision = fp32\n")
    assert_predicts_as_it_did(hpctrain, "masks", bare)
    config.write_text(config.read_text().replace("norm = group", "norm = instance"))
    result = hpctrain.run("predict", config, "--output=p.h5", "--input=new.h5")
    result.refused(78, "config.resolved.ini", "model.norm was group", "instance")


def test_a_model_that_was_set_aside_keeps_its_runs_settings_after_a_fresh_start(hpctrain, tmp_path):
    config = unpack("masks", tmp_path)
    hpctrain.train(config)
    hpctrain.run(config, "--fresh", "--set=data.mean=9").succeeded()
    assert_predicts_as_it_did(hpctrain, "masks", config, "--weights=out/earlier-1/model.safetensors")


def test_its_weights_are_not_scored_on_a_split_that_has_shifted(hpctrain, tmp_path):
    config = unpack("masks", tmp_path)
    hpctrain.run("evaluate", config, "--set=data.validation_fraction=0.5").refused(78, "were trained on")
    shutil.rmtree(tmp_path / "out/checkpoints")
    hpctrain.run("evaluate", config, "--set=data.validation_fraction=0.5").refused(78, "not hold out the same")
    assert hpctrain.evaluate(config)["samples"] == 4


def test_files_without_axes_are_read_as_its_training_files_were(hpctrain, tmp_path):
    x = np.random.default_rng(0).normal(size=(9, 6, 6))
    write_hdf5(tmp_path / "tagged.h5", {"axes": "NWC"}, x=x)
    write_hdf5(tmp_path / "raw.h5", x=x)
    (tmp_path / "out").mkdir()
    weight = np.arange(36.0)[None]
    write_safetensors(tmp_path / "out/model.safetensors", {"fc.weight": weight})
    text = f"[data]\ntrain = {tmp_path}/tagged.h5\n[layers]\nfc = linear 1 bias=false\n[train]\nprecision = fp32\n"
    (tmp_path / "out/config.resolved.ini").write_text(text)
    (tmp_path / "config.ini").write_text(text + "[output]\ndir = out\n")
    expected = x.transpose(0, 2, 1).reshape(9, 36) @ weight.T
    np.testing.assert_allclose(hpctrain.predict("config.ini", "raw.h5"), expected, atol=1e-3)


def test_a_best_model_from_after_its_checkpoint_is_set_aside(hpctrain, tmp_path):
    config = unpack("masks", tmp_path)
    shutil.copy(tmp_path / "expected.safetensors", tmp_path / "out/best.safetensors")
    shutil.copy(tmp_path / "expected.jsonl", tmp_path / "out/metrics.jsonl")
    result = hpctrain.train(config, "train.max_steps=5")
    assert not (tmp_path / "out/best.safetensors").exists()
    assert "best.safetensors" not in result.stdout
    kept = read_safetensors(tmp_path / "out/earlier-1/best.safetensors")
    np.testing.assert_array_equal(kept["head.bias"], read_safetensors(tmp_path / "expected.safetensors")["head.bias"])
