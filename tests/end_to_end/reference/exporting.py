"""Small PyTorch modules, and their export."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn


class Custom(nn.Module):
    """A module that runs `function(module, x)`. Its parts are modules, or the shapes of parameters."""

    def __init__(self, function: Callable[..., Tensor], **parts: nn.Module | tuple[int, ...]) -> None:
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part if isinstance(part, nn.Module) else nn.Parameter(0.5 * torch.randn(part)))

    def forward(self, x: Tensor) -> Tensor:
        return self.function(self, x)


def export(model: nn.Module, path: Path, *examples: Tensor) -> None:
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in examples)
    torch.export.save(torch.export.export(model, tuple(x[:3] for x in examples), dynamic_shapes=shapes), path)
