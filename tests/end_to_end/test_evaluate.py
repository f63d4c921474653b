"""`hpctrain evaluate`."""

import numpy as np

from harness.files import read_metrics, write_shards
from harness.masks import mask_samples, write_masks
from harness.runs import approx_record, snapshot
from harness.toy import TOY, write_toy


def test_it_equals_the_last_validation_on_any_ranks_without_the_training_files(hpctrain, tmp_path, device):
    config = write_masks(tmp_path)
    hpctrain.train(config)
    (tmp_path / "train-0.h5").unlink()
    before = snapshot(tmp_path)
    last = read_metrics(tmp_path / "out", "validation")[-1]
    assert "iou" in last
    for ranks in (None, 3):
        assert hpctrain.evaluate(config, ranks=ranks, device=device) == approx_record(last, rel=1e-5)
    assert snapshot(tmp_path) == before


def test_held_out_rows_are_those_of_the_run_even_with_more_ranks_than_rows(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, {"data": {"validation": None, "validation_fraction": 0.03}})
    hpctrain.train(config)
    last = read_metrics(tmp_path / "out", "validation")[-1]
    assert last["samples"] == 2
    assert hpctrain.evaluate(config, ranks=3, device=device) == approx_record(last, rel=1e-4)


def test_outputs_and_options_come_from_the_given_weights(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"layers": dict.fromkeys(TOY["layers"]), "model": {"name": "resnet18"}})
    hpctrain.train(
        config, "output.dir=other", "model.width=2", "model.stem=7x7", "model.outputs=5", "optimizer.lr=1e-3"
    )
    last = read_metrics(tmp_path / "other", "validation")[-1]
    del last["step"], last["epoch"]
    record = hpctrain.evaluate(config, "--weights", "other/model.safetensors", "--set=model.init=absent.safetensors")
    assert record == approx_record(last, rel=1e-4)


def test_it_leaves_a_running_job_alone(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    job = hpctrain.start(config, "--set=train.epochs=1000000", "--set=runtime.threads=1")
    job.wait_until((tmp_path / "out/best.safetensors").exists)
    hpctrain.run("evaluate", config).refused(65, "has not finished", "best.safetensors")
    assert hpctrain.evaluate(config, "--weights=out/best.safetensors")["samples"] == 21
    assert job.end().code == 75


def test_what_it_cannot_evaluate_gets_one_error_and_no_record(hpctrain, tmp_path, device):
    config = write_masks(tmp_path)

    def refused(code, words, *arguments):
        result = hpctrain.run("evaluate", config, *arguments, ranks=2, device=device)
        result.refused(code, *words)
        assert result.stdout == ""

    refused(65, ["model.safetensors", "--weights"])
    hpctrain.train(config)
    refused(78, ["no validation data"], "--set=data.validation=")
    refused(65, ["head.weight is 4x3x1x1", "5x3x1x1"], "--set=layers.head=conv 5 kernel=1")
    x, y = mask_samples(60, 2)
    x[57, 1, 2, 3] = np.nan
    write_shards(tmp_path / "bad", x, y)
    refused(65, ["bad-0.h5", "row 57", "NaN"], "--set=data.validation=bad-0.h5")
