"""Random parity cases, drawn from every layer kind, option, loss, optimizer and schedule."""

import math
from random import Random

import torch
from torch import Tensor

from reference.network import make_layer

ACTIVATIONS = ["relu", "leaky_relu", "prelu", "elu", "gelu", "silu", "tanh", "sigmoid", "softmax", "scale"]
SPATIAL_KINDS = ["conv", "deconv", "instancenorm", "maxpool", "avgpool", "global_avgpool", "upsample"]
KINDS = [
    *ACTIVATIONS,
    *SPATIAL_KINDS,
    "linear",
    "batchnorm",
    "groupnorm",
    "layernorm",
    "dropout",
    "add",
    "mul",
    "concat",
]
WEIGHTED_KINDS = ["conv", "deconv", "linear", "batchnorm", "groupnorm", "instancenorm", "layernorm", "prelu"]
LOSSES = ["cross_entropy", "dice", "bce", "mse", "l1", "huber"]
OPTIMIZERS = ["sgd", "adam", "adamw", "lamb"]
# On both sides of the vector widths.
CHANNELS = [1, 2, 3, 4, 6, 8, 12, 16, 17, 32]
# Layers that flatten are rare, or few graphs would keep their axes. Those that fuse are common.
ODDS = {"conv": 9, "deconv": 4, "add": 6, "mul": 3, "concat": 3, "batchnorm": 4, "groupnorm": 2}
ODDS |= {"maxpool": 3, "avgpool": 2.5, "global_avgpool": 0.4}
MOST_VALUES = 3000

Sections = dict[str, dict[str, object]]


def listed(values, separator=",") -> str:
    return separator.join(map(str, values))


def some_of(random: Random, options: dict[str, object]) -> dict[str, object]:
    """The rest keep their defaults."""
    return {name: value for name, value in options.items() if random.random() < 0.5}


def draw_layer(random: Random, kind: str, x: Tensor) -> tuple[str, dict[str, object]]:
    """A number and options, which may not fit the input."""
    channels, rank = x.shape[1], x.dim() - 2

    def size(*choices: int) -> str:
        return listed(random.choices(choices, k=random.choice([1, rank])), "x")

    def divisor(number: int) -> int:
        return random.choice([n for n in range(1, number + 1) if number % n == 0])

    outputs = random.choice([channels, random.choice(CHANNELS)])
    bias, eps = random.choice(["true", "false"]), random.choice([1e-3, 0.1])
    match kind:
        case "conv" | "deconv":
            options = {"kernel": size(1, 2, 3, 3, 4, 5), "dilation": size(1, 1, 2, 3), "bias": bias}
            options = some_of(random, options | {"groups": divisor(math.gcd(channels, outputs))})
            if kind == "conv" and random.random() < 0.6:
                return str(outputs), options | {"padding": "same"}
            options |= some_of(random, {"stride": size(1, 2, 2, 3), "padding": size(0, 1, 1, 2, 3)})
            if kind == "deconv" and "stride" in options:
                options["output_padding"] = listed(
                    (random.randrange(int(n)) for n in options["stride"].split("x")), "x"
                )
            return str(outputs), options
        case "linear":
            return str(outputs), some_of(random, {"bias": bias})
        case "batchnorm":
            return "", some_of(random, {"eps": eps, "momentum": random.choice([0, 0.4, 1])})
        case "groupnorm" | "instancenorm":
            return str(divisor(channels)) if kind == "groupnorm" else "", some_of(random, {"eps": eps})
        case "layernorm":
            return "", some_of(random, {"eps": eps})
        case "maxpool" | "avgpool":
            return "", some_of(random, {"kernel": size(1, 2, 3, 4), "stride": size(1, 2, 3), "padding": size(0, 1)})
        case "leaky_relu":
            return "", some_of(random, {"slope": random.choice([0, 0.3, 2, -0.5])})
        case "prelu":
            return random.choice(["", str(channels)]), some_of(random, {"init": 0.1})
        case "elu":
            return "", some_of(random, {"alpha": random.choice([0, 0.3, 2])})
        case "scale":
            return random.choice(["0.5", "1.7", "-1"]), {}
        case "upsample":
            return size(1, 2, 2, 3), {}
        case "dropout":  # Only these two need no draws, which PyTorch would make differently.
            return random.choice("01"), {}
    return "", {}


class Graph:
    """Grows a layer at a time. PyTorch decides what fits, and the shapes."""

    def __init__(self, random: Random, shape: list[int]) -> None:
        self.random = random
        self.values = {"input": torch.zeros(2, *shape)}
        self.lines: dict[str, str] = {}
        self.sources: dict[str, list[str]] = {"input": []}

    @property
    def last(self) -> str:
        return next(reversed(self.values))

    def draw_sources(self, kind: str) -> list[str]:
        first = self.last if self.random.random() < 0.8 else self.random.choice(list(self.values))
        if kind not in ("add", "mul", "concat"):
            return [first]
        axis = 2 if kind == "concat" else 1
        like = [name for name, value in self.values.items() if value.shape[axis:] == self.values[first].shape[axis:]]
        read = {source for sources in self.sources.values() for source in sources}
        odds = [1 if name in read or name == first else 6 for name in like]
        sources = [first, *self.random.choices(like, odds, k=self.random.choice([1, 1, 2, 3]))]
        if kind == "mul":
            sources = [first, *(self.shrunk(source) for source in sources[1:3])]
        return self.random.sample(sources, len(sources))

    def shrunk(self, source: str) -> str:
        """The source, or a new layer on it whose output has to be broadcast."""
        channels, *extent = self.values[source].shape[1:]
        kernel = listed((self.random.choice([1, length]) for length in extent), "x")
        choices = [("linear", str(channels), {}), ("linear", "1", {})]
        if extent:
            choices += [("global_avgpool", "", {}), ("avgpool", "", {"kernel": kernel}), ("conv", "1", {"kernel": 1})]
        if self.random.random() < 0.3:
            return source
        self.try_to_add(*self.random.choice(choices), [source])
        return self.last

    def try_to_grow(self) -> None:
        (kind,) = self.random.choices(KINDS, [ODDS.get(kind, 1) for kind in KINDS])
        sources = self.draw_sources(kind)
        first = self.values[sources[0]]
        if kind not in SPATIAL_KINDS or first.dim() > 2:
            self.try_to_add(kind, *draw_layer(self.random, kind, first), sources)

    def try_to_add(self, kind: str, number: str, options: dict[str, object], sources: list[str]) -> None:
        inputs = [self.values[source] for source in sources]
        try:
            with torch.no_grad():
                value = make_layer(kind, number, {k: str(v) for k, v in options.items()}, inputs[0]).eval()(*inputs)
        except (RuntimeError, ValueError):
            return
        if 0 < value[0].numel() <= MOST_VALUES:
            name = f"n{len(self.lines)}"
            self.lines[name] = " ".join([kind, *number.split(), *(f"{k}={v}" for k, v in options.items())])
            self.values[name], self.sources[name] = value, sources

    def layers(self) -> dict[str, str]:
        """Those on which the last depends."""
        needed = {self.last}
        for name in reversed(self.lines):
            if name in needed:
                needed.update(self.sources[name])
        return {
            name: f"{line} from={listed(self.sources[name])}" for name, line in self.lines.items() if name in needed
        }


def weighted(layers: dict[str, str]) -> list[str]:
    return [name for name, line in layers.items() if line.split()[0] in WEIGHTED_KINDS]


def draw_training(random: Random, loss: str, classes: int) -> dict[str, object]:
    section = {"epochs": 2, "batch": 6, "micro_batch": random.choice([2, 3, 4, 6]), "loss": loss}
    if loss == "cross_entropy":
        section |= some_of(
            random,
            {
                "class_weights": listed(random.choices([0, 0.3, 1, 2.5], k=classes)),
                "ignore_index": random.choice([0, classes - 1, 255, -100]),
                "label_smoothing": 0.2,
            },
        )
    return section


def draw_optimizer(random: Random, name: str) -> dict[str, object]:
    """A large eps, and decay under LAMB, keep a gradient that is only rounding from becoming a whole step."""
    section = {"name": name, "lr": 0.02 if name in ("sgd", "lamb") else 0.005}
    section |= some_of(random, {"weight_decay": 0.05, "clip_norm": 0.5, "warmup_steps": 2})
    if name == "sgd":
        section |= random.choice([{}, {"momentum": 0.9}, {"momentum": 0.8, "nesterov": "true"}])
    else:
        section |= {"eps": 1e-3} | some_of(random, {"betas": "0.7,0.9"})
    if name == "lamb":
        section["weight_decay"] = 0.05
    schedules = [{}, {"schedule": "cosine"}, {"schedule": "linear"}, {"schedule": "step", "milestones": 1}]
    return section | random.choice(schedules)


def draw_case(seed: int, attempt: int) -> Sections:
    """The seed alone sets the number of axes, the loss and the optimizer, so that a few seeds cover them all."""
    random = Random(f"{seed} {attempt}")
    rank, loss, optimizer = (seed + seed // 4) % 4, LOSSES[seed // 4 % 6], OPTIMIZERS[seed % 4]
    shape = [random.choice(CHANNELS[:8]), *(random.randint(3, (0, 30, 12, 6)[rank]) for _ in range(rank))]
    graph = Graph(random, shape)
    length = random.randint(7, 18)
    while len(layers := graph.layers()) < length or not weighted(layers) or graph.values[graph.last].shape[1] < 2:
        graph.try_to_grow()
    classes, *positions = graph.values[graph.last].shape[1:]
    frozen = random.sample(weighted(layers), random.choice([0, random.randrange(len(weighted(layers)))]))
    return {
        "case": {
            "shape": listed(shape),
            "output": listed([classes, *(positions if math.prod(positions) > 1 else [])]),
            "train": random.choice(["5,7", "4,7", "12,1"]),
            "validation": "3,4",
        },
        "data": {"mean": 2},
        "model": {"freeze": listed(frozen) or None},
        "layers": layers,
        "train": draw_training(random, loss, classes),
        "optimizer": draw_optimizer(random, optimizer),
    }
