"""Fusion, shared gradients and the arena, on random graphs, against differences of a float64 forward pass."""

import numpy as np
import pytest

from harness.files import read_safetensors, write_config, write_safetensors, write_shards

WIDTH, SAMPLES, MICRO_BATCH = 3, 12, 6


def random_layers(random):
    """{name: (kind, sources)}, in which the last layer adds up all that nothing else reads."""
    layers = {}
    names = ["input"]
    for index in range(14):
        kind = random.choice(["linear", "batchnorm", "relu", "add"])
        sources = [names[-1] if random.random() < 0.7 else random.choice(names)]
        if kind == "add":
            sources = random.permutation([*sources, *random.choice(names, random.integers(1, 3))]).tolist()
        names.append(f"layer{index}")
        layers[names[-1]] = (kind, sources)
    read = {source for _, sources in layers.values() for source in sources}
    layers["output"] = ("add", ["input", *(name for name in layers if name not in read)])
    return layers


def loss_of(layers, tensors, x, y):
    values = {"input": x}
    for name, (kind, sources) in layers.items():
        value = sum(values[source] for source in sources)
        if kind == "linear":
            value = value @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]
        elif kind == "batchnorm":
            parts = value.reshape(-1, MICRO_BATCH, WIDTH)
            parts = (parts - parts.mean(1, keepdims=True)) / np.sqrt(parts.var(1, keepdims=True) + 0.01)
            value = parts.reshape(x.shape) * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]
        elif kind == "relu":
            value = np.maximum(value, 0)
        values[name] = value
    return np.mean((values["output"] - y) ** 2)


def gradient_of(name, layers, tensors, x, y):
    gradient = np.zeros_like(tensors[name])
    for index in np.ndindex(gradient.shape):
        nudge = np.zeros_like(gradient)
        nudge[index] = 1e-7
        up, down = (loss_of(layers, tensors | {name: tensors[name] + step}, x, y) for step in (nudge, -nudge))
        gradient[index] = (up - down) / 2e-7
    return gradient


@pytest.mark.parametrize(("device", "seed"), [*(("cpu", seed) for seed in range(12)), ("cuda", 12), ("cuda", 13)])
def test_one_step_follows_the_gradient(hpctrain, tmp_path, device, seed):
    random = np.random.default_rng(seed)
    layers = random_layers(random)
    tensors = {}
    for name, (kind, _) in layers.items():
        if kind in ("linear", "batchnorm"):
            tensors[f"{name}.weight"] = random.normal(size=(WIDTH, WIDTH) if kind == "linear" else WIDTH)
            tensors[f"{name}.bias"] = random.normal(size=WIDTH)
    norms = [name for name, (kind, _) in layers.items() if kind == "batchnorm"]
    running = {f"{name}.running_{part}": np.ones(WIDTH) for name in norms for part in ("mean", "var")}
    x, y = random.normal(size=(2, SAMPLES, WIDTH))
    write_shards(tmp_path / "train", x, y)
    write_safetensors(tmp_path / "start.safetensors", tensors | running)
    words = {"linear": f"linear {WIDTH}", "batchnorm": "batchnorm eps=0.01"}
    config = {
        "data": {"train": "train-0.h5", "shuffle": "none"},
        "model": {"init": "start.safetensors"},
        "layers": {
            name: f"{words.get(kind, kind)} from={','.join(sources)}" for name, (kind, sources) in layers.items()
        },
        "train": {"batch": SAMPLES, "micro_batch": MICRO_BATCH, "loss": "mse", "precision": "fp32"},
        "optimizer": {"lr": 1},
        "output": {"dir": "out"},
    }
    hpctrain.train(write_config(tmp_path / "config.ini", config), device=device)

    trained = read_safetensors(tmp_path / "out")
    gradients = {name: gradient_of(name, layers, tensors, x, y) for name in tensors}
    scale = max(np.abs(gradient).max() for gradient in gradients.values())
    for name, gradient in gradients.items():
        np.testing.assert_allclose(tensors[name] - trained[name], gradient, atol=1e-4 * scale + 1e-6, err_msg=name)
