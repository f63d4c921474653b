"""Synthetic micrographs: elliptic cells with faint membranes, under uneven light and heavy noise."""

import numpy as np
from splits import Array, write_splits

SIZE = 64
BACKGROUND, CELL, MEMBRANE, UNLABELLED = 0, 1, 2, 255


def micrograph(random: np.random.Generator) -> tuple[Array, Array]:
    rows, columns = np.mgrid[:SIZE, :SIZE]
    image, mask = np.zeros((SIZE, SIZE)), np.full((SIZE, SIZE), BACKGROUND, np.uint8)
    for _ in range(random.integers(3, 9)):
        offsets = (columns + 1j * rows - complex(*random.uniform(0, SIZE, 2))) * np.exp(1j * random.uniform(0, np.pi))
        radius = np.hypot(offsets.real / random.uniform(7, 13), offsets.imag / random.uniform(5, 9))
        brightness = random.uniform(25, 50)
        image[radius < 1], mask[radius < 1] = 1.6 * brightness, MEMBRANE
        image[radius < 0.75], mask[radius < 0.75] = brightness, CELL
    light = 70 + random.uniform(-0.6, 0.6) * (rows - SIZE / 2) + random.uniform(-0.6, 0.6) * (columns - SIZE / 2)
    mask[:8, :8] = UNLABELLED
    return random.normal(image + light, 20).clip(0, 255).astype(np.uint8), mask


if __name__ == "__main__":
    _, masks = write_splits(micrograph, "NHW", train=1024, validation=256)
    share = np.mean(masks[masks != UNLABELLED] == BACKGROUND)
    print(f"baseline, all background: accuracy {share:.3f}, iou {share / 3:.3f}")
