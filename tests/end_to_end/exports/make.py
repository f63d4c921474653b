"""Adds the running PyTorch's archive of a small model to this folder, with its outputs."""

import json
from pathlib import Path

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.fc = nn.Conv2d(4, 2, 3), nn.BatchNorm2d(2), nn.Linear(2, 3)
        self.register_buffer("mask", torch.tensor([0, -float("inf"), 0, 0]), persistent=False)

    def forward(self, x):
        x = self.norm(self.conv(x)).relu_()
        x = nn.functional.scaled_dot_product_attention(x, x, x, self.mask[None]).clamp(max=float("inf"))
        return {"out": self.fc(nn.functional.dropout(x, 0.1, self.training).flatten(2).mean(2))}


torch.manual_seed(0)
model, x = Net(), torch.arange(2 * 4 * 6 * 8.0).sin().reshape(2, 4, 6, 8)
program = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
for node in program.graph.nodes:
    node.meta.pop("stack_trace", None)  # It holds the paths of whoever runs this.
program.example_inputs = None
path = Path(__file__).parent / f"pytorch-{'.'.join(torch.__version__.split('.')[:2])}.pt2"
torch.export.save(program, path)
path.with_suffix(".json").write_text(json.dumps(model.eval()(x)["out"].tolist()) + "\n")
