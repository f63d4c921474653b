"""Train a configuration in one PyTorch process, in file order."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness.files import read_safetensors
from reference import objective
from reference.network import Network
from reference.settings import Settings, read_split
from reference.update import learning_rate, make_optimizer


class MicroBatchNorm:
    """Makes a batch-norm layer normalise within each micro-batch and update its statistics once a step."""

    def __init__(self, layer: nn.modules.batchnorm._BatchNorm, micro_batch: int) -> None:
        self.layer, self.micro_batch = layer, micro_batch

    def __call__(self, x: Tensor) -> Tensor:
        layer = self.layer
        if not (layer.training and layer.weight.requires_grad):
            return F.batch_norm(x, layer.running_mean, layer.running_var, layer.weight, layer.bias, eps=layer.eps)
        axes, per_channel = [0, *range(2, x.dim())], (-1, *[1] * (x.dim() - 2))
        parts = x.to(layer.weight.dtype).split(self.micro_batch)
        counted = [part.detach() for part in parts if part[:, 0].numel() > 1]
        if samples := sum(map(len, counted)):
            layer.running_mean.lerp_(sum(len(p) * p.mean(axes) for p in counted) / samples, layer.momentum)
            layer.running_var.lerp_(sum(len(p) * p.var(axes) for p in counted) / samples, layer.momentum)
        normal = [
            (p - p.mean(axes, keepdim=True)) / (p.var(axes, correction=0, keepdim=True) + layer.eps).sqrt()
            for p in parts
        ]
        return torch.cat(normal) * layer.weight.view(per_channel) + layer.bias.view(per_channel)


def load_split(settings: Settings, split: str, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    x, y = read_split(settings, split)
    return x.to(dtype), y.to(dtype) if y.is_floating_point() else y


def train(settings: Settings, dtype: torch.dtype) -> tuple[dict[str, Tensor], list[dict]]:
    """The final tensors and the records of metrics.jsonl. model.freeze must give whole names."""
    section = settings["train"]
    x, y = load_split(settings, "train", dtype)
    batch = section.getint("batch", 128)
    network = Network(settings["layers"], x.shape[1:]).to(dtype)
    network.load(read_safetensors(settings.folder / settings["model"]["init"]))
    frozen = settings["model"].get("freeze", "").split(",")
    for name, layer in zip(network.names, network.layers, strict=True):
        layer.requires_grad_(name not in frozen)
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.forward = MicroBatchNorm(
                layer, section.getint("micro_batch", math.ceil(batch / math.ceil(batch / 16)))
            )

    optimizer = make_optimizer(settings, [weight for weight in network.parameters() if weight.requires_grad])
    per_epoch = len(x) // batch if section.getboolean("drop_last", False) else math.ceil(len(x) / batch)
    total = section.getint("epochs", 1) * per_epoch
    records = []
    for step in range(min(total, section.getint("max_steps", total))):
        epoch, position = divmod(step, per_epoch)
        rows = slice(position * batch, (position + 1) * batch)
        lr = optimizer.param_groups[0]["lr"] = learning_rate(settings, step, per_epoch)
        optimizer.zero_grad()
        loss = objective.loss(settings, network.train()(x[rows]), y[rows])
        loss.backward()
        if "clip_norm" in settings["optimizer"]:
            nn.utils.clip_grad_norm_(network.parameters(), settings["optimizer"].getfloat("clip_norm"))
        optimizer.step()
        where = {"step": step + 1, "epoch": epoch + 1}
        records.append({"event": "step", **where, "loss": loss.item(), "lr": lr})
        if position == per_epoch - 1 and "validation" in settings["data"]:
            inputs, targets = load_split(settings, "validation", dtype)
            with torch.no_grad():
                scores = objective.metrics(settings, network.eval()(inputs), targets)
            records.append({"event": "validation", **where, **scores})
    return network.tensors(), records
