"""Holds a run to a PyTorch module and a loss that a test writes itself."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from harness.files import read_metrics, read_safetensors, write_config, write_safetensors
from harness.parity import check_metrics, check_tensors
from harness.program import Program

BATCH = 5
PLAIN = {
    "data": {"train": "d.h5", "shuffle": "none"},
    "train": {"batch": BATCH, "precision": "fp32"},
    "optimizer": {"lr": 0.05},
    "output": {"dir": "out", "log_every": 1},
}


def tensors_of(model: nn.Module) -> dict:
    state = model.tensors() if hasattr(model, "tensors") else model.state_dict()
    return {name: values.numpy().copy() for name, values in state.items() if values.is_floating_point()}


def trains_like(
    hpctrain: Program,
    sections: Mapping,
    model: nn.Module,
    loss: Callable[[slice], Tensor],
    samples: int,
    optimizer: torch.optim.Optimizer | None = None,
    average: torch.optim.swa_utils.AveragedModel | None = None,
    **options: object,
) -> None:
    """One epoch in file order, by default of plain SGD. It leaves the module trained, in evaluation mode."""
    initial, records = tensors_of(model), []
    write_safetensors(hpctrain.folder / "init.safetensors", initial)
    start = {} if "file" in sections.get("model", {}) else {"model": {"init": "init.safetensors"}}
    hpctrain.train(write_config(hpctrain.folder / "config.ini", PLAIN, start, sections), **options)
    optimizer = optimizer or torch.optim.SGD(model.parameters(), PLAIN["optimizer"]["lr"])
    for first in range(0, samples, BATCH):
        optimizer.zero_grad()
        value = loss(slice(first, first + BATCH))
        value.backward()
        optimizer.step()
        if average:
            average.update_parameters(model)
        records.append({"event": "step", "step": len(records) + 1, "loss": value.item()})
    model.eval().requires_grad_(False)
    check_metrics(read_metrics(hpctrain.folder / "out", "step"), records, "fp32")
    expected = tensors_of(average.module if average else model)
    check_tensors(read_safetensors(hpctrain.folder / "out"), expected, initial, "fp32")
