"""The workloads' models that are written in PyTorch. As a program, it exports one beside a configuration."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision import models

from reference.exporting import Custom, export
from reference.settings import Settings, read_split


def convnext() -> nn.Module:
    stages = [(48, 96, 2), (96, 192, 2), (192, None, 4)]
    return models.ConvNeXt([models.convnext.CNBlockConfig(*stage) for stage in stages], num_classes=10)


def segresnet() -> nn.Module:
    """The network of Myronenko (2018), with the sizes that MONAI gives it for 16 filters."""

    def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        return nn.Conv3d(inputs, outputs, kernel, stride, kernel // 2, bias=False)

    def block(width: int) -> nn.Module:
        halves = [layer for _ in range(2) for layer in (nn.GroupNorm(8, width), nn.ReLU(), conv(width, width))]
        return Custom(lambda module, x: x + module.body(x), body=nn.Sequential(*halves))

    def level(width: int, counts: list[int]) -> list[nn.Module]:
        def join(module: nn.Module, x: Tensor) -> Tensor:
            return x + module.below(x)

        layers = [block(width) for _ in range(counts[0])]
        if len(counts) == 1:
            return layers
        down, up = conv(width, 2 * width, stride=2), nn.Upsample(scale_factor=2, mode="trilinear")
        below = nn.Sequential(down, *level(2 * width, counts[1:]), conv(2 * width, width, 1), up)
        return [*layers, Custom(join, below=below), block(width)]

    return nn.Sequential(conv(1, 16), *level(16, [1, 2, 2, 4]), nn.GroupNorm(8, 16), nn.ReLU(), nn.Conv3d(16, 3, 1))


EXPORTED: dict[str, Callable[[], nn.Module]] = {
    "vit": lambda: models.VisionTransformer(64, 8, 6, 3, 192, 768, num_classes=10),
    "convnext": convnext,
    "segresnet": segresnet,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("name", choices=EXPORTED)
    given = parser.parse_args()
    torch.manual_seed(0)
    x, _ = read_split(Settings(given.config), "train")
    export(EXPORTED[given.name](), given.config.with_name("model.pt2"), x.float())


if __name__ == "__main__":
    main()
