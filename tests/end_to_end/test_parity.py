"""Each step's loss and rate, the validation metrics and every final tensor match PyTorch's in float64."""

import itertools

import numpy as np
import pytest

import parity_cases
from harness.files import read_metrics, read_safetensors
from harness.runs import history

# bf16 tips many ReLUs and max-pools the other way, so it shows only gross faults.
METRIC_TOLERANCE = {"fp32": 1e-4, "bf16": 0.03}
TENSOR_TOLERANCE = {"fp32": 1e-3, "bf16": 0.5}

# Each rank on a GPU loads cuDNN, which takes longer than the training, so fewer of those runs have many.
RUNS = [
    *itertools.product(parity_cases.NAMES, ["cpu"], [1, 3, 8], ["fp32", "bf16"]),
    *itertools.product(parity_cases.NAMES, ["cuda"], [1], ["fp32", "bf16"]),
    *itertools.product(parity_cases.NAMES, ["cuda"], [3], ["fp32"]),
    ("residual", "cuda", 3, "bf16"),
    ("convnet", "cuda", 8, "bf16"),
    ("mlp", "cuda", 8, "fp32"),
]


def check_metrics(logged, expected, precision):
    assert [(r["event"], r["step"]) for r in logged] == [(r["event"], r["step"]) for r in expected]
    for got, wanted in zip(logged, expected, strict=True):
        for key in wanted.keys() - {"event", "iou"}:  # hpctrain does not report iou
            if precision == "bf16" and key == "accuracy":
                continue
            tolerance = METRIC_TOLERANCE[precision] if key in ("loss", "mae") else 1e-6
            assert got[key] == pytest.approx(wanted[key], rel=tolerance), f"{key} of {wanted}"


def check_tensors(final, expected, initial, precision):
    """Errors are judged against how far training moved a tensor, so a wrong gradient cannot hide in a large weight."""
    assert {name: t.shape for name, t in final.items()} == {name: t.shape for name, t in expected.items()}
    for name, wanted in expected.items():
        error, moved = np.linalg.norm(final[name] - wanted), np.linalg.norm(initial[name] - wanted)
        assert error <= TENSOR_TOLERANCE[precision] * moved + 1e-6 * (1 + np.linalg.norm(wanted)), name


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
