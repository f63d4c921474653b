"""Fused attention: cuDNN's graphs in bf16, which give way to the composed form if need be."""

import re

import numpy as np
import pytest

from harness.files import read_safetensors, write_config, write_shards
from harness.runs import history, tensor_bytes
from harness.site import Rank

VIT = {
    "data": {"train": "vit-*.h5", "scale": 1},
    "model": {"name": "vit", "width": 32, "depth": 2, "heads": 2, "patch": 1},
    "train": {"batch": 8, "max_steps": 4, "precision": "bf16"},
    "optimizer": {"name": "sgd", "lr": 0.05},
    "output": {"dir": "out", "log_every": 1},
}
FUSED_CALL = "cuDNN's fused graph"


@pytest.fixture
def config(site):
    """A model of 65 tokens."""
    random = np.random.default_rng(0)
    write_shards(site.folder / "vit", random.standard_normal((32, 1, 8, 8), np.float32), random.integers(0, 3, 32))
    return write_config(site.folder / "config.ini", VIT)


def attention_steps(hpctrain, config, *settings):
    plan = hpctrain.run("model", config, "--plan", *(f"--set={setting}" for setting in settings)).succeeded().stdout
    return re.findall(r"(forward|backward) +blocks\.0\.attn +(attention|softmax|slice|concat|copy)\b", plan)


def test_the_plan_has_one_step_each_way_and_copies_nothing(hpctrain, config):
    fused = {("forward", "attention"), ("backward", "attention")}
    assert set(attention_steps(hpctrain, config, "runtime.device=cuda")) == fused
    assert set(attention_steps(hpctrain, config, "runtime.device=cpu", "train.precision=fp32")) == fused
    for setting in ("train.precision=fp32", "model.heads=8"):
        assert ("forward", "softmax") in attention_steps(hpctrain, config, "runtime.device=cuda", setting)


def test_it_repeats_bit_for_bit_and_stays_close_to_the_composed_form(site, config):
    fused = site.start(Rank(), "--trace-calls", output="fused")
    assert "composed" not in str(fused.ran_on(0))
    calls = fused.traced("calls")[0]
    # The two blocks share one comparison each way, and then the first step runs eagerly.
    assert calls[: calls.index("cudaStreamBeginCapture")].count(FUSED_CALL) == 2 + 4
    assert calls.count("cudaGraphLaunch") == 3
    again = site.start(Rank(), "", "train.recompute=true", output="again")
    again.ran_on(0)
    assert tensor_bytes(again.output) == tensor_bytes(fused.output)
    assert history(again.output) == history(fused.output)

    composed = site.start(Rank(), "--model A100:0 --trace-calls", output="composed")
    assert "composed form, as the fused form needs train.deterministic = false" in composed.ran_on(0).stdout
    assert FUSED_CALL not in composed.traced("calls")[0]
    start = site.start(Rank(), "--model A100:0", "optimizer.lr=1e-30", "train.max_steps=1", output="start")
    start.ran_on(0)
    ours, theirs, first = (read_safetensors(run.output) for run in (fused, composed, start))
    for name in ("blocks.0.attn.qkv.weight", "blocks.1.attn.qkv.weight", "blocks.0.attn.proj.weight"):
        assert 0 < np.linalg.norm(ours[name] - theirs[name]) < 0.03 * np.linalg.norm(theirs[name] - first[name]), name


def test_on_any_gpu_it_follows_the_cpu(hpctrain, tmp_path, config):
    hpctrain.train(config, "output.dir=exact", "train.precision=fp32", device="cpu")
    for deterministic in ("true", "false"):
        result = hpctrain.train(
            config, f"output.dir={deterministic}", f"train.deterministic={deterministic}", device="cuda"
        )
        assert not [warning for warning in result.messages("warning") if "attention" in warning]
        for ours, exact in zip(history(tmp_path / deterministic), history(tmp_path / "exact"), strict=True):
            assert ours["loss"] == pytest.approx(exact["loss"], rel=0.03)


def test_check_tries_the_fused_graphs_and_compares_the_composed_form_with_the_cpu(site, config):
    run = site.check(Rank(), "--wrong cudnn_sdpa:tail")
    assert "gave the CPU's loss" in run.wait().succeeded().stdout
    run.warned("fused attention", "in the output")


def test_all_ranks_give_way_if_one_rank_s_graph_is_wrong(site, config):
    composed = site.start(2, "--model A100:0,1", output="composed")
    composed.ran_on(0, 1)
    run = site.start([Rank(), Rank("--wrong cudnn_graph:tail")])
    run.ran_on(0, 1)
    run.warned("fused attention on rank 1", "differs from the composed form", "gradient")
    assert tensor_bytes(run.output) == tensor_bytes(composed.output)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("--wrong cudnn_sdpa:scaled", "differs from the composed form in the output"),
        ("--fault cudnnBackendExecute:fail", "failed"),
    ],
)
def test_inference_gives_way_too(hpctrain, site, config, fault, words):
    hpctrain.train(config, "train.max_steps=1", "train.precision=fp32", device="cuda")
    result = hpctrain.run("evaluate", config, "--set=data.validation=vit-*.h5", device="cuda", simulator=fault.split())
    assert [words in warning for warning in result.succeeded().messages("warning") if "fused attention" in warning] == [
        True
    ]
