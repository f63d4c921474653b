"""train.exchange = bf16 rounds the gradients between GPUs, and nothing else."""

import re

import numpy as np
import pytest

from harness.files import read_safetensors
from harness.runs import assert_same_run, history
from harness.toy import write_toy

ROUNDED = "train.exchange=bf16"


def test_it_rounds_the_gradients_but_not_the_loss_or_the_running_statistics(hpctrain, tmp_path):
    """The wide layer makes two buckets. Saving checks that all ranks have the same bits."""
    layers = {"fc": "linear 600", "wide": "linear 600", "head": "linear 3"}
    config = write_toy(tmp_path, {"layers": layers, "train": {"max_steps": 1}, "optimizer": {"lr": 1}})
    hpctrain.train(config, "output.dir=start", "optimizer.lr=0", device="cuda")
    hpctrain.train(config, "output.dir=exact", ranks=3, device="cuda")
    assert "as bf16" in hpctrain.train(config, ROUNDED, ranks=3, device="cuda").stdout
    assert history(tmp_path / "out") == history(tmp_path / "exact")
    start, exact, rounded = (
        read_safetensors(tmp_path / run / "model.safetensors") for run in ("start", "exact", "out")
    )
    for name, tensor in exact.items():
        if "running" in name:
            assert np.array_equal(rounded[name], tensor), name
        else:
            assert 0 < np.linalg.norm(rounded[name] - tensor) < 2**-6 * np.linalg.norm(tensor - start[name]), name


def test_the_plan_counts_two_bytes_a_gradient(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"layers": {"fc": "linear 1024", "wide": "linear 1024", "head": "linear 3"}})

    def mebibytes(setting):
        result = hpctrain.run("check", config, f"--set={setting}", ranks=2, device="cuda").succeeded()
        return float(re.search(r"([\d.]+) MiB of memory a rank", result.stdout)[1])

    assert mebibytes(ROUNDED) - mebibytes("train.exchange=fp32") == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(("device", "ranks"), [("cpu", 2), ("cuda", 1)])
def test_without_several_gpus_it_says_that_it_is_not_used(hpctrain, tmp_path, device, ranks):
    config = write_toy(tmp_path, {"train": {"epochs": 1}})
    hpctrain.train(config, "output.dir=exact", ranks=ranks, device=device)
    assert "is not used" in hpctrain.train(config, ROUNDED, ranks=ranks, device=device).stdout
    assert_same_run(tmp_path / "out", tmp_path / "exact")
