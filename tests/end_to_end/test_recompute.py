"""`train.recompute`."""

import re

import numpy as np
import pytest

from harness.files import write_config, write_shards
from harness.masks import MASKS
from harness.runs import history, tensor_bytes


def write_unet(folder, size, *changes):
    random = np.random.default_rng(0)
    write_shards(
        folder / "train", random.random((8, 1, size, size), np.float32), random.integers(0, 2, (8, size, size))
    )
    job = {"data": {"validation": None, "augment": "flip"}, "layers": {"head": None}, "optimizer": {"lr": 0.01}}
    job["output"] = {"log_every": 1}
    return write_config(
        folder / "config.ini", MASKS, job, {"model": {"name": "unet", "width": 4, "depth": 2}}, *changes
    )


@pytest.mark.parametrize(("ranks", "norm", "precision"), [(None, "batch", "bf16"), (2, "group", "fp32")])
def test_it_changes_no_bit_even_when_switched_on_at_a_resume(hpctrain, tmp_path, device, ranks, norm, precision):
    config = write_unet(
        tmp_path, 16, {"model": {"norm": norm}, "train": {"batch": 2, "epochs": 2, "precision": precision}}
    )
    options = {"device": device, "ranks": ranks}
    assert "recomputed" not in hpctrain.train(config, "output.dir=kept", **options).stdout
    hpctrain.train(config, "train.max_steps=2", **options)
    assert "recomputed" in hpctrain.train(config, "train.recompute=true", **options).stdout
    assert tensor_bytes(tmp_path / "out/model.safetensors") == tensor_bytes(tmp_path / "kept/model.safetensors")
    assert history(tmp_path / "out") == history(tmp_path / "kept")


def test_auto_recomputes_before_it_refuses_a_micro_batch(hpctrain, tmp_path):
    layers = {"head": None}
    for index in range(10):
        layers |= {f"conv{index}": "conv 32 kernel=1", f"norm{index}": "batchnorm", f"act{index}": "relu"}
    no_unet = {"model": dict.fromkeys(["name", "width", "depth"]), "layers": layers | {"last": "conv 2 kernel=1"}}
    config = write_unet(tmp_path, 48, no_unet, {"train": {"batch": 8, "max_steps": 1}})
    small = {"device": "cuda", "simulator": ("--memory", "64M")}

    hpctrain.run(config, "--set=train.recompute=false", **small).refused(69, "largest")
    log = hpctrain.train(config, **small).stdout
    assert "micro-batches of 8" in log
    assert "would not fit otherwise" in log
    hpctrain.train(config, "output.dir=roomy", device="cuda")
    assert tensor_bytes(tmp_path / "out/model.safetensors") == tensor_bytes(tmp_path / "roomy/model.safetensors")


def test_the_plan_shows_the_added_steps_and_check_accepts_them(hpctrain, tmp_path):
    config = write_unet(tmp_path, 16, {"train": {"recompute": "true"}})
    assert re.search(r"recompute +\S+ +batchnorm\+relu", hpctrain.run("model", config, "--plan").succeeded().stdout)
    assert "gave the CPU's loss" in hpctrain.run("check", config, device="cuda").succeeded().stdout
