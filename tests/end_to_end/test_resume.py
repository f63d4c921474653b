"""A run that is stopped and resumed ends like an unbroken one."""

import shutil

import numpy as np
import pytest

from harness.files import read_metrics, write_shards
from harness.runs import approx_record, assert_same_run, checkpoint_steps, history, snapshot
from harness.toy import assert_same_model, toy_samples, write_toy

ADAM_IN_BF16 = {
    "train": {"precision": "bf16"},
    "optimizer": {"name": "adam", "lr": 0.01, "momentum": None, "schedule": "cosine"},
}


@pytest.mark.parametrize("changes", [{}, ADAM_IN_BF16], ids=["sgd-fp32", "adam-bf16"])
def test_stopped_within_and_between_epochs_it_ends_bit_for_bit_the_same(hpctrain, tmp_path, device, changes):
    config = write_toy(tmp_path, changes)
    hpctrain.train(config, "output.dir=unbroken", ranks=2, device=device)
    for step in (3, 5, ""):
        hpctrain.train(config, f"train.max_steps={step}", ranks=2, device=device)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")


def test_it_resumes_on_other_ranks_and_another_back_end_with_its_micro_batch(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"train": {"micro_batch": None, "epochs": 4}})
    hpctrain.train(config, "output.dir=unbroken", "train.micro_batch=4")
    hpctrain.train(config, "train.max_steps=7", "train.micro_batch=4", ranks=4, device="cuda")
    hpctrain.train(config, "train.max_steps=13", ranks=3, device="cuda")
    hpctrain.train(config, device="cpu")
    assert_same_model(tmp_path / "out", tmp_path / "unbroken")
    for ours, theirs in zip(history(tmp_path / "out"), history(tmp_path / "unbroken"), strict=True):
        assert ours == approx_record(theirs, rel=1e-3)


def test_every_periodic_checkpoint_holds_its_own_step_and_not_a_prefetched_one(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, {"output": {"keep": 100}})
    hpctrain.train(config, "output.dir=unbroken", "output.checkpoint_every=1", device=device)
    assert checkpoint_steps(tmp_path / "unbroken") == list(range(1, 11))
    hpctrain.train(config, "output.dir=rarely", "output.checkpoint_every=4", device=device)
    for source, step in (("unbroken", 1), ("unbroken", 5), ("rarely", 4), ("rarely", 8)):
        copy = shutil.copytree(tmp_path / source, tmp_path / f"from-{step}")
        (copy / "model.safetensors").unlink()
        for later in checkpoint_steps(copy):
            if later > step:
                (copy / f"checkpoints/step-{later:08}.h5").unlink()
        assert f"resuming after step {step} " in hpctrain.train(config, f"output.dir={copy}", device=device).stdout
        assert_same_run(copy, tmp_path / "unbroken")


def test_checkpoints_are_saved_at_time_intervals_and_only_the_newest_are_kept(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"train": {"epochs": 100000}, "output": {"checkpoint_every": "0.05s", "keep": 3}})
    job = hpctrain.start(config, ranks=2)
    seen = set()
    job.wait_until(lambda: seen.update(checkpoint_steps(tmp_path / "out")) or len(seen) > 6)
    job.end()
    assert 3 <= len(checkpoint_steps(tmp_path / "out")) <= 4


def test_a_finished_run_says_so_and_changes_nothing(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    before = snapshot(tmp_path / "out")
    assert "already finished" in hpctrain.train(config, ranks=2).stdout
    assert snapshot(tmp_path / "out") == before


def test_a_run_killed_after_its_last_checkpoint_gets_its_model(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    unbroken = shutil.copytree(tmp_path / "out", tmp_path / "unbroken")
    (tmp_path / "out/model.safetensors").unlink()
    hpctrain.train(config, ranks=2)
    assert_same_run(tmp_path / "out", unbroken)


def test_more_epochs_train_on_and_keep_the_earlier_model(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    earlier = (tmp_path / "out/model.safetensors").read_bytes()
    hpctrain.train(config, "train.epochs=3")
    hpctrain.train(config, "train.epochs=3", "output.dir=unbroken")
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")
    assert (tmp_path / "out/earlier-1/model.safetensors").read_bytes() == earlier


def test_a_model_without_checkpoints_is_not_overwritten(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    shutil.rmtree(tmp_path / "out/checkpoints")
    hpctrain.run(config).refused(74, "finished run", "--fresh")


def test_early_stopping_is_decided_on_the_whole_validation_set_and_survives_a_resume(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, {"train": {"epochs": 50, "patience": 3, "best_metric": "accuracy"}})
    hpctrain.train(config, "output.dir=alone")
    records = read_metrics(tmp_path / "alone", "validation")
    best = max(records, key=lambda record: record["accuracy"])
    assert records[-1]["epoch"] == best["epoch"] + 3 < 50

    hpctrain.train(config, f"train.max_steps={best['step'] + 7}", ranks=2, device=device)
    assert "stopping early" in hpctrain.train(config, ranks=2, device=device).stdout
    assert len(read_metrics(tmp_path / "out", "validation")) == len(records)
    hpctrain.train(config, f"train.max_steps={best['step']}", "output.dir=at-best")
    assert_same_model(tmp_path / "out/best.safetensors", tmp_path / "at-best")


def test_early_stopping_logs_its_last_step(hpctrain, tmp_path):
    changes = {"train": {"epochs": 9, "patience": 1}, "layers": {"norm": None}, "optimizer": {"lr": 0}}
    config = write_toy(tmp_path, changes, {"output": {"log_every": 1000}})
    hpctrain.train(config)
    assert [record["step"] for record in read_metrics(tmp_path / "out", "step")] == [10]
    assert "raise train.patience" in hpctrain.train(config).stdout


def test_bad_validation_data_loses_no_training(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    x, y = toy_samples(21, 1)
    write_shards(tmp_path / "bad", x * np.float32("nan"), y)
    hpctrain.run(config, "--set=data.validation=bad-0.h5", ranks=2).refused(65, "bad-0.h5")
    assert "resuming after step 5 " in hpctrain.train(config, ranks=2).stdout
    hpctrain.train(config, "output.dir=unbroken", ranks=2)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")


def test_other_validation_data_keeps_the_earlier_best(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    best = (tmp_path / "out/best.safetensors").read_bytes()
    write_shards(tmp_path / "other", *toy_samples(9, 5))
    hpctrain.train(config, "train.epochs=3", "data.validation=other-0.h5")
    assert (tmp_path / "out/earlier-1/best.safetensors").read_bytes() == best


def test_nothing_that_is_not_finite_reaches_a_checkpoint(hpctrain, tmp_path, device):
    # The first gradient is finite, and only the update overflows.
    config = write_toy(tmp_path, {"optimizer": {"lr": 3e38, "weight_decay": 100}, "output": {"checkpoint_every": 1}})
    hpctrain.run(config, ranks=2, device=device).refused(70, "diverged at step")
    assert checkpoint_steps(tmp_path / "out") == []


def test_a_model_that_is_loaded_in_several_pieces_resumes_exactly(hpctrain, tmp_path):
    layers = {
        "fc": "linear 901",
        "wide": "linear 700",
        "wide_norm": "batchnorm",
        "more": "linear 903",
        "end": "linear 3",
    }
    train = {"precision": "bf16", "micro_batch": 8, "epochs": 1}
    optimizer = {"name": "adam", "momentum": None, "lr": 1e-4}
    config = write_toy(tmp_path, {"layers": layers, "train": train, "optimizer": optimizer})
    hpctrain.train(config, "output.dir=unbroken", ranks=2)
    hpctrain.train(config, "train.max_steps=2", ranks=2)
    hpctrain.train(config, ranks=2)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")
