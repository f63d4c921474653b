"""Synthetic DNA, one-hot: random bases, among which each of six motifs may lie with a mutation or so."""

import numpy as np
from splits import Array, write_splits

LENGTH = 200
MOTIFS = np.random.default_rng(1).integers(0, 4, (6, 12))


def sequence(random: np.random.Generator) -> tuple[Array, Array]:
    bases = random.integers(0, 4, LENGTH)
    present = random.random(len(MOTIFS)) < 0.3
    slot = LENGTH // len(MOTIFS)
    for motif, place in zip(MOTIFS[present], random.permutation(len(MOTIFS)), strict=False):
        start = place * slot + random.integers(slot - len(motif))
        np.copyto(bases[start : start + len(motif)], motif, where=random.random(len(motif)) > 0.1)
    return np.eye(4, dtype=np.uint8)[bases], present


if __name__ == "__main__":
    _, labels = write_splits(sequence, "NWC", train=16384, validation=2048)
    print(f"baseline, no motif anywhere: accuracy {1 - labels.mean():.3f}")
