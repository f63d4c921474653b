"""Synthetic universes: particle counts from a log-normal field at four times. This is a toy, and no simulation."""

import numpy as np
from splits import Array, write_splits

SIZE = 32
TIMES = np.linspace(0, 1, 4).reshape(4, 1, 1, 1)
FREQUENCIES = np.meshgrid(np.fft.fftfreq(SIZE), np.fft.fftfreq(SIZE), np.fft.rfftfreq(SIZE), indexing="ij")
WAVENUMBERS = np.linalg.norm(FREQUENCIES, axis=0).clip(1 / SIZE)


def universe(random: np.random.Generator) -> tuple[Array, Array]:
    parameters = random.uniform(-1, 1, 4).astype(np.float32)
    density, amplitude, slope, growth = parameters
    spectrum = np.fft.rfftn(random.standard_normal((SIZE,) * 3)) * WAVENUMBERS ** (-1.2 + 0.7 * slope)
    field = np.fft.irfftn(spectrum)
    spread = (0.8 + 0.3 * amplitude) * (1 - (0.4 + 0.3 * growth) * TIMES)
    contrast = np.exp(spread * (field - field.mean()) / field.std() - spread**2 / 2)
    return random.poisson(8 * 1.5**density * contrast).astype(np.int16), parameters


if __name__ == "__main__":
    train, validation = write_splits(universe, "NCDHW", train=768, validation=128)
    print(f"baseline, the training mean: mae {np.abs(validation - train.mean(axis=0)).mean():.3f}")
