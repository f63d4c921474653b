"""Selections and time windows read what NumPy's indexing would."""

import h5py
import numpy as np
import pytest

from harness.files import read_dataset, read_metrics, write_config, write_safetensors
from harness.formats import write_netcdf

STILL = {
    "model": {"init": "init.safetensors"},
    "train": {"loss": "mse", "batch": 1, "precision": "fp32"},
    "optimizer": {"lr": 0},
    "output": {"dir": "out", "log_every": 1},
}


def check_samples(hpctrain, data, x, y, **options):
    """With a fixed mixing of the channels, each step's loss and the predictions show what was read."""
    mix = np.random.default_rng(1).normal(size=(y.shape[1], x.shape[1]))
    write_safetensors(
        hpctrain.folder / "init.safetensors", {"mix.weight": mix.reshape(*mix.shape, *[1] * (x.ndim - 2))}
    )
    layer = f"{'conv' if x.ndim > 2 else 'linear'} {len(mix)} bias=false{' kernel=1' * (x.ndim > 2)}"
    job = {"data": {"shuffle": "none", **data}, "layers": {"mix": layer}}
    config = write_config(hpctrain.folder / "config.ini", STILL, job)
    hpctrain.train(config, **options)
    mixed = np.einsum("oc,nc...->no...", mix, x)
    losses = [record["loss"] for record in read_metrics(hpctrain.folder / "out", "step")]
    assert losses == pytest.approx(((mixed - y) ** 2).reshape(len(x), -1).mean(1), rel=1e-4)
    return mixed, hpctrain.predict(config, data["train"], **options)


def draw_index(random, size, count, may_list):
    """An index that takes `count` of `size`, as text and as NumPy's."""
    if may_list and random.random() < 0.3:
        taken = sorted(random.choice(size, count, replace=False).tolist())
        return str(taken), taken
    step = int(random.integers(1, (size - 1) // max(count - 1, 1) + 1))
    start = int(random.integers(size - step * (count - 1)))
    stop = start + step * (count - 1) + 1
    first = random.choice([str(start), str(start - size)]) if start else ""
    return f"{first}:{stop if stop < size else ''}{f':{step}' * (step > 1)}", slice(start, stop, step)


def draw_selection(random, file, name, sizes):
    """Stores an array with its axes in any order. Gives a selection of it, its axes, and its values as N,T,C,H,W."""
    letters = "".join(random.permutation(list("NTCHW" if name == "a" or random.random() < 0.6 else "CHW")))
    shape = [sizes.get(letter, 2) + (0 if letter == "N" else int(random.integers(4))) for letter in letters]
    values = random.integers(-9, 10, shape).astype(random.choice(["i1", ">i2", "f4", "f8"]))
    chunks = tuple(int(random.integers(1, size + 1)) for size in shape)
    file.create_dataset(
        name, data=values, **({"chunks": chunks, "compression": "gzip"} if random.random() < 0.7 else {})
    )
    texts, kept = [], ""
    for letter, size in zip(letters, shape, strict=True):
        if letter == "C" and random.random() < 0.4:
            index = int(random.integers(-size, size))
            text = str(index)
        else:
            may_list = not any("[" in text for text in texts)
            text, index = draw_index(random, size, sizes.get(letter) or int(random.integers(1, 3)), may_list)
        values = values[(slice(None),) * len(kept) + (index,)]
        texts.append(text)
        kept += "" if isinstance(index, int) else letter
    values = values.transpose([kept.index(letter) for letter in "NTCHW" if letter in kept])
    values = values[tuple(slice(None) if letter in kept else None for letter in "NTCHW")]
    return f"{name}[{', '.join(texts)}]", kept, values.astype(float)


@pytest.mark.parametrize("seed", range(24))
def test_random_selections_and_windows(hpctrain, tmp_path, seed):
    random = np.random.default_rng(seed)
    lead, history = int(random.integers(3)), int(random.integers(1, 4))
    stride = max(lead, 1)
    sizes = {letter: int(random.integers(2, 4)) for letter in "NHW"}
    sizes["T"] = (history - 1) * stride + lead + int(random.integers(2, 5))
    with h5py.File(tmp_path / "d.h5", "w") as file:
        inputs = [draw_selection(random, file, name, sizes) for name in "abc"[: random.integers(1, 4)]]
    targets = [one for one in inputs if "T" in one[1]][::-1][: random.integers(1, 3)]

    def sample(chosen, n, steps):
        return np.concatenate(
            [v[n, steps].reshape(-1, *v.shape[3:]) if "T" in axes else v[0, 0] for _, axes, v in chosen]
        )

    windows = [(n, t) for n in range(sizes["N"]) for t in range((history - 1) * stride, sizes["T"] - lead)]
    x = np.array([sample(inputs, n, t - stride * np.arange(history)[::-1]) for n, t in windows])
    y = np.array([sample(targets, n, [t + lead]) for n, t in windows])
    data = {"train": "d.h5", "lead": lead, "history": history}
    for key, chosen in (("input", inputs), ("target", targets)):
        data |= {key: ", ".join(one[0] for one in chosen), f"{key}_axes": ", ".join(one[1] for one in chosen)}
    mixed, predicted = check_samples(hpctrain, data, x, y, device="cuda" if seed % 8 == 7 else None)
    with_targets = predicted.reshape(sizes["N"], -1, *mixed.shape[1:])[:, : len(x) // sizes["N"]]
    assert len(predicted) == len(x) + sizes["N"] * lead
    np.testing.assert_allclose(with_targets.reshape(mixed.shape), mixed, atol=1e-4)


def test_fields_of_a_table_and_a_dataset_with_the_literal_name(hpctrain, tmp_path):
    values = np.random.default_rng(0).normal(size=(7, 6))
    table = np.zeros(7, [("pt", "f4"), ("id", "i8"), ("p", "f8", 3)])
    table["pt"], table["p"] = values[:, 0], values[:, 1:4]
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.update({"events": table, "e[0]": values[:, 4], "e": values[:, 5]})
    data = {"train": "d.h5", "input": "events['p'][:, 1:], e[0]", "target": "events['pt']"}
    check_samples(hpctrain, data, values[:, 2:5], values[:, :1])


def test_matches_go_in_natural_order_and_are_indexed_once(hpctrain, tmp_path):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(1200, 2, 5)).astype("f4"), random.normal(size=1200)
    with h5py.File(tmp_path / "d.h5", "w") as file:
        for row in random.permutation(len(x)):
            file.create_dataset(f"data/t{row}", data=x[row].T).attrs["size"] = y[row]
    data = {"train": "d.h5", "input": "data/*", "input_axes": "WC", "target": "data/*@size"}
    job = {"data": data, "model": {"init": None}, "layers": {"fc": "linear 1"}, "train": {"batch": 600, "epochs": 2}}
    config = write_config(tmp_path / "config.ini", STILL, job)
    hpctrain.train(config, "train.max_steps=1", ranks=2)
    index = tmp_path / "out/.train-index"
    written = index.stat().st_mtime_ns
    hpctrain.train(config)
    assert index.stat().st_mtime_ns == written
    predicted = hpctrain.predict(config, "d.h5")[:, 0]
    assert read_dataset(tmp_path / "predicted.h5", "source/dataset")[[2, 10]].tolist() == [b"data/t2", b"data/t10"]
    losses = [record["loss"] for record in read_metrics(tmp_path / "out", "step")]
    assert np.mean(losses[2:]) == pytest.approx(((predicted - y) ** 2).mean(), rel=1e-4)


BAD = {
    "unclosed": ({"input": "z[:, 1"}, 78, "data.input", "z[:, 1^"),
    "unknown level": ({"input": "z[level=300]"}, 78, "300", "250, 500, 850"),
    "unknown dimension": ({"input": "z[height=2]"}, 78, "height", "level"),
    "index out of range": ({"input": "z[:, 3]"}, 78, "3", "z"),
    "other grid": ({"input": "t, coarse"}, 65, "coarse"),
    "short series": ({"history": 9}, 65, "d.nc", "steps"),
    "infinite weight": ({"weight": "area"}, 65, "area"),
    "no match": ({"input": "traces/*"}, 65, "traces/*"),
    "axes for other selections": ({"input_axes": "THW, HW, HW"}, 78, "input_axes"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_selections_are_refused(hpctrain, tmp_path, name):
    random = np.random.default_rng(0)
    write_netcdf(
        tmp_path / "d.nc",
        time=("time", np.arange(6.0), {"units": "days since 2000-01-01"}),
        level=("level", np.array([250, 500, 850])),
        z=("time level lat lon", random.random((6, 3, 4, 6))),
        t=("time lat lon", random.random((6, 4, 6))),
        coarse=("time y x", random.random((6, 2, 3))),
        area=("lat lon", np.where(np.eye(4, 6), np.inf, 1)),
    )
    changes, code, *words = BAD[name]
    job = {"data": {"train": "d.nc", "input": "t", "target": "t", "lead": 1} | changes, "model": {"init": None}}
    config = write_config(tmp_path / "config.ini", STILL, job, {"layers": {"mix": "conv 1 kernel=1"}})
    hpctrain.run(config, ranks=2).refused(code, *words)
    assert not (tmp_path / "out/model.safetensors").exists()
