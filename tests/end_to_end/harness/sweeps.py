"""Toy sweeps, and reading what they leave."""

import csv
from pathlib import Path

from harness.files import read_metrics
from harness.runs import history

# Ten trials, judged after 1, 3 and 9 epochs. Trials 8 and 9 diverge.
HALVING = {
    "train": {"epochs": 9},
    "optimizer": {"schedule": "cosine"},
    "sweep": {"optimizer.lr": "1e-4 | 0.001 | 0.01 | 0.05 | 1e30", "optimizer.momentum": "0 | 0.9", "halving": 3},
}


def read_table(folder: Path) -> list[dict[str, str]]:
    with (folder / "sweep.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def statuses(folder: Path) -> list[str]:
    """By trial."""
    return [row["status"] for row in sorted(read_table(folder), key=lambda row: int(row["trial"]))]


def trial_folder(folder: Path, trial: int | str) -> Path:
    return folder / f"trial-{int(trial):03}"


def assert_halved(folder: Path) -> None:
    """That the HALVING sweep kept the best of each rung, going by the trials' own metrics."""
    losses = {
        trial: {line["epoch"]: line["loss"] for line in read_metrics(trial_folder(folder, trial), "validation")}
        for trial in range(8)
    }
    left, ranking = list(losses), []
    for epoch, kept in ((1, 4), (3, 2), (9, 0)):
        left.sort(key=lambda trial: (losses[trial][epoch], trial))
        assert all(max(losses[trial]) == epoch for trial in left[kept:])
        ranking[:0] = [(trial, "pruned" if kept else "finished", epoch, losses[trial][epoch]) for trial in left[kept:]]
        del left[kept:]
    rows = read_table(folder)
    assert [(int(row["trial"]), row["status"], int(row["epochs"]), float(row["loss"])) for row in rows[:8]] == ranking
    assert [(row["trial"], row["status"]) for row in rows[8:]] == [("8", "diverged"), ("9", "diverged")]


def assert_same_sweep(folder: Path, unbroken: Path) -> None:
    """Bit for bit."""
    assert (folder / "sweep.csv").read_bytes() == (unbroken / "sweep.csv").read_bytes()
    for row in read_table(unbroken):
        ours, theirs = trial_folder(folder, row["trial"]), trial_folder(unbroken, row["trial"])
        if row["status"] == "finished":
            assert (ours / "model.safetensors").read_bytes() == (theirs / "model.safetensors").read_bytes()
        if row["status"] in ("finished", "pruned"):
            assert history(ours) == history(theirs)
