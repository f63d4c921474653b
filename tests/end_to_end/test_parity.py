"""Each step's loss and rate, the validation metrics and every final tensor match PyTorch's in float64."""

import itertools

import pytest

import parity_cases
from harness.files import read_metrics, read_safetensors
from harness.parity import check_metrics, check_tensors
from harness.runs import history

# Each rank on a GPU loads cuDNN, which takes longer than the training, so fewer of those runs have many.
RUNS = [
    *itertools.product(parity_cases.NAMES, ["cpu"], [1, 3], ["fp32", "bf16"]),
    *itertools.product(parity_cases.NAMES, ["cpu"], [8], ["fp32"]),
    *itertools.product(parity_cases.NAMES, ["cuda"], [1], ["fp32", "bf16"]),
    *itertools.product(parity_cases.NAMES, ["cuda"], [3], ["fp32"]),
    ("convnet", "cpu", 8, "bf16"),
    ("residual", "cuda", 3, "bf16"),
    ("convnet", "cuda", 8, "bf16"),
    ("mlp", "cuda", 8, "fp32"),
]


@pytest.mark.parametrize(("case", "device", "ranks", "precision"), RUNS)
def test_training_matches_pytorch(hpctrain, tmp_path, case, device, ranks, precision):
    expected = read_safetensors(parity_cases.FOLDER / f"{case}.safetensors")
    config = parity_cases.write_inputs(case, tmp_path)
    initial = parity_cases.write_initial_tensors(case, tmp_path, like=expected)

    hpctrain.train(config, f"train.precision={precision}", device=device, ranks=None if ranks == 1 else ranks)

    check_metrics(history(tmp_path / "out"), read_metrics(parity_cases.FOLDER / f"{case}.jsonl"), precision)
    check_tensors(read_safetensors(tmp_path / "out"), expected, initial, precision)


def test_a_slightly_different_momentum_is_noticed(hpctrain, tmp_path):
    expected = read_safetensors(parity_cases.FOLDER / "convnet.safetensors")
    config = parity_cases.write_inputs("convnet", tmp_path)
    initial = parity_cases.write_initial_tensors("convnet", tmp_path, like=expected)

    hpctrain.train(config, "train.precision=fp32", "optimizer.momentum=0.89")

    with pytest.raises(AssertionError, match="weight"):
        check_tensors(read_safetensors(tmp_path / "out"), expected, initial, "fp32")
