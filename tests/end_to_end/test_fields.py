"""Weights, missing targets, heads, rollouts, padding and the weights' average, against PyTorch in float64."""

import numpy as np
import pytest

from harness.files import read_dataset, read_metrics, write_hdf5
from harness.optional import need_module

torch = need_module("torch")

import torch.nn.functional as F  # noqa: E402
from torch import nn  # noqa: E402

from reference.network import Network  # noqa: E402
from reference.steps import trains_like  # noqa: E402

torch.set_num_threads(1)


@pytest.fixture(params=[("cpu", None), ("cpu", 3), ("cuda", 2)], ids=str)
def options(request):
    torch.manual_seed(0)
    return dict(zip(("device", "ranks"), request.param, strict=True))


def normal(*shape):
    return torch.randn(shape).double()


def weighted_mean(values, weights):
    weights = weights.expand_as(values)
    return (values * weights).sum() / weights.abs().sum()


def test_weights_and_missing_targets(hpctrain, tmp_path, options):
    x, y, area, event = normal(12, 2, 5, 6), normal(12, 2, 5, 6), normal(5).abs(), normal(12) + 1
    known = torch.rand(y.shape) > 0.3
    write_hdf5(tmp_path / "d.h5", x=x, y=torch.where(known, y, -9999), area=area, event=event)
    layers = {"a": "conv 2 padding=1"}
    model, weights = Network(layers, x.shape[1:]).double(), known * area[:, None] * event[:, None, None, None]

    def loss(rows):
        error = model(x[rows]) - y[rows]
        return weighted_mean(error**2 + 0.5 * error.abs(), weights[rows])

    data = {"weight": "area, event", "weight_axes": "H, N", "missing": -9999}
    sections = {"data": data, "layers": layers, "train": {"loss": "mse + 0.5*l1", "micro_batch": 2}}
    trains_like(hpctrain, sections, model, loss, 12, **options)


def test_soft_labels_a_second_input_and_a_second_head(hpctrain, tmp_path, options):
    x, scalars, kinds, energy = normal(12, 6), 3 + normal(12, 2), normal(12, 3).softmax(1), normal(12)
    write_hdf5(tmp_path / "d.h5", x=x, y=kinds, scalars=scalars, energy=energy)
    model = nn.ModuleDict({"seen": nn.Linear(6, 4), "energy": nn.Linear(6, 1), "kind": nn.Linear(6, 3)}).double()

    def both(rows):
        return torch.cat([model["seen"](x[rows]), scalars[rows] - 3], 1)

    def loss(rows):
        kind = F.cross_entropy(model["kind"](both(rows)), kinds[rows], label_smoothing=0.1)
        return kind + 0.1 * F.mse_loss(model["energy"](both(rows))[:, 0], energy[rows] / 2)

    sections = {
        "data.scalars": {"input": "scalars", "mean": 3},
        "data.energy": {"target": "energy", "loss": "0.1*mse", "target_std": 2},
        "layers": {"seen": "linear 4", "both": "concat from=seen,scalars", "energy": "linear 1"}
        | {"kind": "linear 3 from=both"},
        "train": {"label_smoothing": 0.1},
    }
    trains_like(hpctrain, sections, model, loss, 12, **options)
    np.testing.assert_allclose(hpctrain.predict("config.ini", "d.h5", **options), model["kind"](both(...)), atol=1e-4)
    np.testing.assert_allclose(
        read_dataset(tmp_path / "predicted.h5", "energy"), 2 * model["energy"](both(...)), atol=1e-4
    )


def test_pos_weight_and_the_ranking_metrics(hpctrain, tmp_path, options):
    x, y = normal(40, 6), (torch.rand(40, 2) < 0.3).double()
    write_hdf5(tmp_path / "d.h5", x=x[:12], y=y[:12])
    write_hdf5(tmp_path / "held.h5", x=x[12:], y=y[12:])
    model = Network({"fc": "linear 2"}, (6,)).double()

    def loss(rows):
        return F.binary_cross_entropy_with_logits(model(x[:12][rows]), y[:12][rows], pos_weight=x.new_tensor([9, 2]))

    sections = {"data": {"validation": "held.h5"}, "layers": {"fc": "linear 2"}}
    trains_like(hpctrain, sections | {"train": {"loss": "bce", "pos_weight": "9, 2"}}, model, loss, 12, **options)
    pairs, precisions = [], []
    for scores, truth in zip(model(x[12:]).T, y[12:].T.bool(), strict=True):
        pairs.append((scores[truth][:, None] > scores[~truth]).double().mean())
        precisions.append(np.mean([truth[scores >= score].double().mean() for score in scores[truth]]))
    (record,) = read_metrics(tmp_path / "out", "validation")
    assert (record["auroc"], record["auprc"]) == pytest.approx((np.mean(pairs), np.mean(precisions)))


def test_each_sample_is_standardised_by_itself(hpctrain, tmp_path, options):
    x, y = normal(12, 2, 9) * 10 ** (4 * torch.rand(12, 2, 1)), torch.arange(12) % 3
    write_hdf5(tmp_path / "d.h5", x=x, y=y)
    model = Network({"fc": "linear 3"}, (2, 9)).double()
    scaled = (x - x.mean(2, keepdim=True)) / x.std(2, correction=0, keepdim=True)
    sections = {"data": {"normalize": "samples"}, "layers": {"fc": "linear 3"}}
    trains_like(hpctrain, sections, model, lambda rows: F.cross_entropy(model(scaled[rows]), y[rows]), 12, **options)


def test_a_residual_rollout_with_history_and_forcing(hpctrain, tmp_path, options):
    u, sun = 5 + 2 * normal(15, 1, 4, 6), normal(15, 1, 4, 6)
    write_hdf5(tmp_path / "d.h5", u=u, sun=sun)
    layers = {"a": "conv 3 padding=1", "act": "tanh", "b": "conv 1 kernel=1"}
    model = Network(layers, (4, 4, 6)).double()

    def unrolled(times):
        steps = [u[times - 1], u[times]]
        for now in (times, times + 1, times + 2):
            x = torch.cat([(steps[-2] - 5) / 2, (steps[-1] - 5) / 2, sun[now - 1], sun[now]], 1)
            steps.append(steps[-1] + 4 * model(x))
        return torch.stack(steps[2:], 1)

    def loss(rows):
        times = torch.arange(1, 12)[rows]
        return ((unrolled(times) - u[times[:, None] + torch.arange(1, 4)]) / 4).square().mean()

    data = {"input": "u, sun", "target": "u", "input_axes": "TCHW", "target_axes": "TCHW", "lead": 1, "history": 2}
    data |= {"mean": "5, 0", "std": "2, 1", "target_mean": 1, "target_std": 4}
    sections = {"data": data, "model": {"residual": "true"}, "layers": layers, "train": {"loss": "mse", "rollout": 3}}
    trains_like(hpctrain, sections, model, loss, 11, **options)
    predicted = hpctrain.predict("config.ini", "d.h5", "--rollout=3", **options)
    np.testing.assert_allclose(predicted, unrolled(torch.arange(1, 13)), atol=1e-3)


def test_padding_and_cropping(hpctrain, tmp_path, options):
    x, y = normal(12, 2, 6, 7), normal(12, 2, 4, 4)
    write_hdf5(tmp_path / "d.h5", {"axes": "NCHW"}, x=x, y=y)
    model = nn.ModuleDict({"a": nn.Conv2d(2, 3, 3), "b": nn.Conv2d(3, 3, 2), "c": nn.Conv2d(3, 2, 3)}).double()

    def loss(rows):
        a = model["a"](F.pad(F.pad(x[rows], (1, 1, 0, 0), "circular"), (0, 0, 1, 1)))
        b = model["b"](F.pad(a, (2, 3, 2, 3)))[..., 1:-2, 1:-2]
        return F.mse_loss(model["c"](F.pad(b, (1, 2, 1, 2), "reflect"))[..., 2:6, 2:6], y[rows])

    layers = {"a": "conv 3 padding=1 padding_mode=zeros,circular", "b": "conv 3 kernel=2 padding=2:3"}
    layers |= {"cut": "crop 1:2", "c": "conv 2 padding=1:2 padding_mode=reflect", "middle": "crop size=4x4"}
    trains_like(hpctrain, {"layers": layers, "train": {"loss": "mse"}}, model, loss, 12, **options)


@pytest.mark.parametrize("spared", ["vectors", "a"])
def test_the_average_and_tensors_without_decay(hpctrain, tmp_path, options, spared):
    x, y = normal(20, 6), torch.arange(20) % 3
    write_hdf5(tmp_path / "d.h5", x=x, y=y)
    layers = {"a": "linear 4", "act": "tanh", "b": "linear 3"}
    model = Network(layers, (6,)).double()
    groups = [
        {"params": [p], "weight_decay": 0 if (p.dim() < 2 if spared == "vectors" else len(p) == 4) else 0.5}
        for p in model.parameters()
    ]
    average = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.7))
    optimizer = torch.optim.AdamW(groups, 0.05)
    sections = {"layers": layers, "optimizer": {"name": "adamw", "weight_decay": 0.5, "no_decay": spared, "ema": 0.7}}
    trains_like(
        hpctrain,
        sections,
        model,
        lambda rows: F.cross_entropy(model(x[rows]), y[rows]),
        20,
        optimizer,
        average,
        **options,
    )
