"""Comparing output folders."""

from pathlib import Path

import pytest

from harness.files import read_metrics, read_safetensors


def checkpoint_steps(folder: Path) -> list[int]:
    return sorted(int(path.stem.removeprefix("step-")) for path in folder.glob("checkpoints/step-????????.h5"))


def last_logged_step(folder: Path) -> int:
    """Of a run that may be writing its metrics just now."""
    path = folder / "metrics.jsonl"
    return path.read_text().count('{"event":"step"') if path.exists() else 0


def history(folder: Path) -> list[dict]:
    """The steps and validations, without their times."""
    records = [record for record in read_metrics(folder) if record["event"] in ("step", "validation")]
    return [{key: value for key, value in record.items() if key != "seconds"} for record in records]


def approx_record(record: dict, rel: float) -> dict:
    """As pytest.approx, which cannot look into the lists and the baseline of a validation record."""
    return {
        key: approx_record(value, rel) if isinstance(value, dict) else pytest.approx(value, rel=rel)
        for key, value in record.items()
    }


def snapshot(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tensor_bytes(path: Path) -> dict[str, bytes]:
    """For weights whose settings are spelt differently."""
    return {name: tensor.tobytes() for name, tensor in read_safetensors(path).items()}


def assert_same_run(folder: Path, unbroken: Path) -> None:
    """Bit for bit, with each step and validation logged once."""
    for name in ("model.safetensors", "best.safetensors"):
        assert (folder / name).read_bytes() == (unbroken / name).read_bytes(), name
    assert history(folder) == history(unbroken)
