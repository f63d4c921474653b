"""What a run computes and writes, whatever the ranks and the device."""

import os

import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config, write_shards
from harness.runs import history
from harness.toy import TOY, assert_same_model, toy_samples, write_toy

NO_LAYERS = {"layers": dict.fromkeys(TOY["layers"])}


def test_the_number_of_ranks_does_not_change_a_shuffled_run(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, {"train": {"epochs": 4}})
    hpctrain.train(config, "output.dir=alone")
    for ranks in (3, 8):
        hpctrain.train(config, f"output.dir=on-{ranks}", ranks=ranks, device=device)
        assert_same_model(tmp_path / "alone", tmp_path / f"on-{ranks}")
        last = read_metrics(tmp_path / f"on-{ranks}", "validation")[-1]
        assert (last["samples"], last["step"]) == (21, 20)
        assert last["accuracy"] > 0.9


def test_the_same_seed_gives_the_same_bits_and_another_does_not(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, {"train": {"precision": "bf16"}})
    models = []
    for index, seed in enumerate((5, 5, 6)):
        hpctrain.train(config, f"output.dir=run-{index}", f"train.seed={seed}", ranks=2, device=device)
        models.append((tmp_path / f"run-{index}/model.safetensors").read_bytes())
    assert models[0] == models[1] != models[2]


def test_tf32_trains_nearly_as_fp32_does(hpctrain, tmp_path, device):
    config = write_toy(tmp_path)
    for precision in ("fp32", "tf32"):
        hpctrain.train(config, f"output.dir={precision}", f"train.precision={precision}", device=device)
    strict, fast = ([r["loss"] for r in history(tmp_path / name)] for name in ("fp32", "tf32"))
    np.testing.assert_allclose(fast, strict, rtol=0.02)


@pytest.mark.parametrize(("name", "head"), [("mlp", "fc3.weight"), ("convnet", "fc2.weight")])
def test_a_built_in_model_takes_its_outputs_from_the_labels(hpctrain, tmp_path, name, head):
    hpctrain.train(write_toy(tmp_path, NO_LAYERS, {"model": {"name": name}, "optimizer": {"lr": 0.01}}), ranks=2)
    assert read_safetensors(tmp_path / "out")[head].shape == (3, 128)


def test_validation_data_may_be_stored_another_way(hpctrain, tmp_path, device):
    config = write_toy(tmp_path)
    hpctrain.train(config, device=device)
    x, y = toy_samples(21, 1)
    write_shards(tmp_path / "other", x.transpose(0, 2, 1).astype(np.float32), y, axes=["NWH"])
    hpctrain.train(config, "data.validation=other-*.h5", "output.dir=other", device=device)
    assert read_metrics(tmp_path / "other", "validation") == read_metrics(tmp_path / "out", "validation")


def test_steps_are_logged_at_the_interval_and_at_the_end(hpctrain, tmp_path):
    result = hpctrain.train(write_toy(tmp_path), "output.log_every=3", "train.max_steps=7", ranks=2)
    events = [(record["event"], record["step"], record["epoch"]) for record in history(tmp_path / "out")]
    assert events == [("step", 3, 1), ("validation", 5, 1), ("step", 6, 2), ("step", 7, 2)]
    assert result.stdout.count("samples/s") == 3
    assert "\r" not in result.stdout
    assert "\033" not in result.stdout


def test_drop_last_leaves_out_the_short_batch(hpctrain, tmp_path):
    hpctrain.train(write_toy(tmp_path), "train.drop_last=true")
    assert [record["step"] for record in read_metrics(tmp_path / "out", "validation")] == [4, 8]


def test_the_resolved_configuration_repeats_the_run_on_other_ranks(hpctrain, tmp_path):
    result = hpctrain.train(write_toy(tmp_path), "train.micro_batch=", "optimizer.lr=0.03", ranks=4)
    assert "micro-batches of 16" in result.stdout
    assert "micro_batch = 16" in (tmp_path / "out/config.resolved.ini").read_text()
    hpctrain.train(tmp_path / "out/config.resolved.ini", "output.dir=again")
    assert_same_model(tmp_path / "out", tmp_path / "again")


def test_fresh_keeps_the_earlier_run_and_may_start_from_its_weights(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    model = (tmp_path / "out/model.safetensors").read_bytes()
    hpctrain.run(config, "--fresh", "--set", "model.init=out/model.safetensors", ranks=2).succeeded()
    assert (tmp_path / "out/earlier-1/model.safetensors").read_bytes() == model
    assert "earlier-1/model.safetensors" in (tmp_path / "out/config.resolved.ini").read_text()
    before, after = (read_metrics(tmp_path / folder, "step") for folder in ("out/earlier-1", "out"))
    assert len(before) == len(after) == 10
    assert after[0]["loss"] < before[0]["loss"] / 2


def test_the_cpu_back_end_starts_the_threads_asked_for(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"train": {"epochs": 100000}, "data": {"validation": None}})
    counts = []
    for threads in (1, 5):
        settings = (f"--set=runtime.threads={threads}", "--set=layers.conv=conv 64 padding=16")
        job = hpctrain.start(config, *settings, "--fresh", device="cpu", env={"OMP_WAIT_POLICY": "passive"})
        job.wait_until(lambda job=job: " lr " in job.stdout)
        counts.append(len(os.listdir(f"/proc/{job.process.pid}/task")))
        job.end()
    assert counts[1] - counts[0] >= 4


class TestMemory:
    """A sample needs about 3 MiB here, so a GPU of 64 MiB holds only a few."""

    SMALL_GPU = ("--memory", "64M")

    @pytest.fixture
    def config(self, tmp_path):
        random = np.random.default_rng(0)
        write_shards(tmp_path / "train", random.random((16, 64, 64), np.float32), random.integers(0, 3, 16))
        layers = {"wide": "conv 64 kernel=1", "cut": "relu", "mean": "global_avgpool", "head": "linear 3"}
        data = {"data": {"validation": None}, "train": {"micro_batch": None}}
        return write_config(tmp_path / "config.ini", TOY, NO_LAYERS, data, {"layers": layers})

    def test_auto_shrinks_the_micro_batch_and_keeps_the_result(self, hpctrain, tmp_path, config):
        hpctrain.train(config, "output.dir=roomy", device="cuda")
        result = hpctrain.train(config, device="cuda", simulator=self.SMALL_GPU)
        assert "micro-batches of 16" not in result.stdout
        assert_same_model(tmp_path / "out", tmp_path / "roomy")

    def test_a_fixed_micro_batch_that_is_too_large_is_refused_with_the_largest_that_fits(self, hpctrain, config):
        options = {"device": "cuda", "simulator": self.SMALL_GPU}
        message = hpctrain.run(config, "--set=train.micro_batch=16", **options).refused(69, "needs", "free", "largest")
        largest = int(message.split("train.micro_batch = ")[1].split(";")[0])
        hpctrain.run(config, f"--set=train.micro_batch={largest + 1}", **options).refused(69, f"= {largest};")
        hpctrain.train(config, f"train.micro_batch={largest}", **options)
