"""Comparing a run's metrics and final tensors with PyTorch's."""

import numpy as np
import pytest

# bf16 tips many ReLUs and max-pools the other way, so it shows only gross faults.
METRIC_TOLERANCE = {"fp32": 1e-4, "bf16": 0.03}
TENSOR_TOLERANCE = {"fp32": 1e-3, "bf16": 0.5}


def check_metrics(logged, expected, precision, share=1):
    """`share` is the part of the tolerance that may be used."""
    assert [(r["event"], r["step"]) for r in logged] == [(r["event"], r["step"]) for r in expected]
    for got, wanted in zip(logged, expected, strict=True):
        for key in wanted.keys() - {"event"}:
            if precision == "bf16" and key in ("accuracy", "iou"):
                continue
            tolerance = share * METRIC_TOLERANCE[precision] if key in ("loss", "mae") else 1e-6
            assert got[key] == pytest.approx(wanted[key], rel=tolerance), f"{key} of {wanted}"


def check_tensors(final, expected, initial, precision, share=1):
    """Errors are judged against how far training moved a tensor, so a wrong gradient cannot hide in a large weight."""
    assert {name: t.shape for name, t in final.items()} == {name: t.shape for name, t in expected.items()}
    for name, wanted in expected.items():
        error, moved = np.linalg.norm(final[name] - wanted), np.linalg.norm(initial[name] - wanted)
        assert error <= share * TENSOR_TOLERANCE[precision] * moved + 1e-6 * (1 + np.linalg.norm(wanted)), name
