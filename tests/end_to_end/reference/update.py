"""Optimizers and learning-rate schedules."""

import math

import torch
from torch import Tensor

from reference.settings import Settings


class Lamb(torch.optim.Optimizer):
    def __init__(self, parameters: list[Tensor], **defaults: object) -> None:
        super().__init__(parameters, defaults)

    @torch.no_grad()
    def step(self) -> None:
        group = self.param_groups[0]
        beta1, beta2 = group["betas"]
        for w in group["params"]:
            state = self.state[w]
            t = state["t"] = state.get("t", 0) + 1
            m = state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * w.grad
            v = state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * w.grad**2
            u = m / (1 - beta1**t) / ((v / (1 - beta2**t)).sqrt() + group["eps"]) + group["weight_decay"] * w
            w -= group["lr"] * (w.norm() / u.norm() if w.norm() > 0 and u.norm() > 0 else 1) * u


def make_optimizer(settings: Settings, parameters: list[Tensor], **options: object) -> torch.optim.Optimizer:
    section = settings["optimizer"]
    common = {"lr": section.getfloat("lr", 0.01), "weight_decay": section.getfloat("weight_decay", 0), **options}
    name = section.get("name", "sgd")
    if name == "sgd":
        momentum, nesterov = section.getfloat("momentum", 0), section.getboolean("nesterov", False)
        return torch.optim.SGD(parameters, momentum=momentum, nesterov=nesterov, **common)
    betas = tuple(settings.numbers("optimizer", "betas", "0.9,0.999"))
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "lamb": Lamb}[name]
    return kind(parameters, betas=betas, eps=section.getfloat("eps", 1e-8), **common)


def learning_rate(settings: Settings, step: int, steps_per_epoch: int) -> float:
    section = settings["optimizer"]
    peak, warmup = section.getfloat("lr", 0.01), section.getint("warmup_steps", 0)
    if step < warmup:
        return peak * (step + 1) / warmup
    progress = (step - warmup) / (settings["train"].getint("epochs", 1) * steps_per_epoch - warmup)
    drops = sum(milestone <= step // steps_per_epoch for milestone in settings.numbers("optimizer", "milestones"))
    factors = {
        "constant": 1,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
        "step": section.getfloat("gamma", 0.1) ** drops,
    }
    return peak * factors[section.get("schedule", "constant")]
