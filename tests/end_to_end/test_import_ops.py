"""Each family of ATen's ops trains and predicts as it does in PyTorch, in float64."""

import numpy as np
import pytest

from harness.files import read_metrics, write_hdf5
from harness.optional import need_module

torch = need_module("torch")

import torch.nn.functional as F  # noqa: E402
from torch import nn  # noqa: E402

from reference.exporting import Custom, export  # noqa: E402
from reference.steps import trains_like  # noqa: E402

torch.set_num_threads(1)
SHAPE = (4, 6, 8)


def views(m, x):
    a, b = x.chunk(2, 1)
    yield x.permute(2, 0, 3, 1).reshape(6, -1, 4).sin().reshape(6, -1, 8, 4).transpose(0, 1)
    yield x[:, 1:, ::2, -5:-1], x[:, -1], x.narrow(2, 1, 3), x.movedim(1, -1), x.mT, a * b, *x.split([1, 5], 2)
    yield torch.stack(x.unbind(1)[::-1], -1), torch.cat([m.p.expand(x.shape[0], 1, 6, 8), x, x[:, :0]], 1)
    yield x.flatten(0, 1).unflatten(1, (2, 3)).softmax(1).reshape(x.shape)


def indexing(m, x):
    rows, columns = torch.tensor([[0], [-1]]), torch.arange(3) * 2
    yield x[:, :, rows, columns], x[:, [1, 1, 3], :, [0, 2, 7]].transpose(0, 1), x.index_select(2, columns)
    yield x.roll((1, -2), (2, 3)), x.flip(1, 3), x.repeat(1, 2, 1, 1), x.repeat_interleave(2, 2), x.unfold(3, 3, 2)
    yield (F.pad(x, (2, 1, 0, 3), mode) for mode in ("constant", "reflect", "replicate", "circular"))
    yield F.pad(x, (-1, 2, 0, 0, 1, 1), value=0.5), F.unfold(x, 3, 1, 1, 2), x.tril(1), x.triu(), x.cumsum(2)
    yield F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), x + F.embedding(torch.arange(6) // 2, m.p)
    yield F.fold(x.flatten(2), (7, 5), (2, 2), padding=(0, 2)), F.channel_shuffle(x, 2)


def writes_through_views(m, x):
    y = x * 2
    early = y[:, 1]
    y[:, 1:3, ::2] = x[:, :2, 1::2].tanh()
    y.transpose(1, 2)[:, 0] += m.p[:4]
    y.view(-1, 24, 8)[:, 5:9].mul_(3)
    mask = torch.zeros(6, 8)
    mask[1:3, 2:] = 2
    copied = y.transpose(1, 2).reshape(-1, 192)
    copied.zero_()
    repeated = y[:, None].expand(-1, 2, -1, -1, -1)
    y.contiguous(memory_format=torch.channels_last).relu_()
    y.mul_(0.5)
    yield repeated * 1
    yield y * mask, early, y, copied


def pointwise(m, x):
    positive, other = x.abs() + 0.5, m.p + 0.1
    yield x + 2, 1 - x, torch.sub(x, other, alpha=2), x / positive, 2 / positive, x**3, positive**0.3, positive**-2, -x
    yield 2**x, positive.sqrt(), positive.rsqrt(), x.exp(), positive.log(), positive.log2(), positive.log1p(), x.erf()
    yield x.cos(), x.clamp(-0.3, 0.4), x.clamp_min(0.1), torch.maximum(x, other), torch.min(x, other), x * x.sign()
    yield torch.where((x > 0.1) & ~(x >= 0.6) | (x < -1), x, other), x.masked_fill(x <= 0, -2.0), x * x.detach()
    yield torch.addcmul(x, x, other), torch.lerp(x, other, 0.3), x * (torch.arange(8) % 3 == 1), x * x.floor()
    yield x[..., None] ** torch.arange(3), x * ((x > 0) + (x > 0.5)), x * torch.linspace(0, 5, 8, dtype=torch.long)
    yield x * (m.p - m.p.detach()).clamp(0, 1) + (1 + m.p - m.p.detach()).clamp(0, 1), (0.2 * x).tan()


def activations(m, x):
    plain = (F.relu, F.relu6, F.silu, F.sigmoid, F.tanh, F.hardsigmoid, F.hardswish, F.hardtanh, F.gelu, F.leaky_relu)
    yield (function(5 * x) for function in (*plain, F.elu, F.selu, F.softplus, F.logsigmoid, F.mish, F.glu))
    yield F.gelu(x, approximate="tanh"), F.celu(x, 0.5), F.softplus(x, 2), F.prelu(x, m.p[0, :4])


def reductions(m, x):
    yield x.sum((1, 3)), x.mean((2, 3)), x.mean(1, keepdim=True), x.var(2), x.std((1, 2), correction=0)
    yield *torch.var_mean(x, 3), x.norm(dim=1), x.norm(1, 3), F.normalize(x, dim=2), x.logsumexp(2), x.log_softmax(3)
    yield x[..., 1:].amax((2, 3)), x.min(1).values, x.softmax(1), x * m.p.softmax(0), x * m.p.mean()
    yield torch.linalg.norm(x, dim=2), F.cosine_similarity(x, m.p, 3)


def products(m, x):
    yield x @ m.p.T, m.p @ x.mT, x @ x.mT, x @ m.p[0], F.linear(x, m.p * 2, m.p[:, 0]), F.linear(x, m.p[:2])
    yield torch.baddbmm(x[:, 0, :, :6], x[:, 1], x[:, 2].mT, beta=0.5, alpha=2), x[:, 0, 0] @ (m.p.T @ m.p)
    yield torch.einsum("bchw,bdhw->bcd", x, x), torch.einsum("...hw,hw->...h", x, m.p), torch.einsum("bchw->bw", x)
    yield (
        (x.flatten(0, 1).transpose(0, 1) @ (m.p[:, :, None] * m.p[:, None, :3])).transpose(0, 1).reshape(x.shape[0], -1)
    )


def attention(m, x):
    q, k, v = x, x.sin()[:, :, :5], x.cos()[:, :, :5]
    attend = F.scaled_dot_product_attention
    yield attend(q, k, v), attend(q, k, v, m.p[:, :5]), attend(q, k, v, torch.eye(6, 5) == 0, scale=0.7)
    yield attend(x, x, x, is_causal=True), attend(q[:, 0], k[:, 1], v[:, 2]), attend(q, k[:, :1], v[:, :1])
    valid = x[:, :1, :, :1] > 0
    yield attend(x, x, x, valid & valid.mT), attend(q, k[:, :2], v[:, :2], enable_gqa=True)
    tokens = x.flatten(1, 2).transpose(0, 1)
    yield m.heads(tokens, tokens[:7], tokens[:7], need_weights=False)[0].transpose(0, 1)


def norms(m, x):
    yield (
        m.layer(x),
        F.layer_norm(x, (6, 8), m.p, m.p.flip(0)),
        F.layer_norm(x, (8,)),
        F.rms_norm(x, (8,), m.p[0], 0.01),
    )
    yield m.group(x), F.instance_norm(x), m.batch(x), m.tokens(x.reshape(-1, 8)).reshape(x.shape)
    yield F.group_norm(x.flatten(0, 1), 2).reshape(x.shape), x * F.batch_norm(m.p[None], None, None, training=True)


def convolutions(m, x):
    weights = m.conv.weight
    yield m.conv(x), m.deconv(x), F.conv2d(x, weights - weights.mean((1, 2, 3), keepdim=True), None, 1, 1, 1, 2)
    yield F.conv2d(x, torch.full((4, 1, 2, 2), 0.25, dtype=x.dtype), groups=4), m.same(x)
    yield m.line(x.flatten(0, 1)).reshape(x.shape[0], -1), m.volume(x.unsqueeze(1))
    heads = x.reshape(-1, 1, 2, 6, 8)
    yield m.volume(heads).reshape(x.shape[0], -1), F.max_pool3d(heads, 2).reshape(x.shape[0], -1)


def pools(m, x):
    yield (
        F.max_pool2d(x, 3, 2, ceil_mode=True),
        F.max_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool1d(x[:, 0], 2),
    )
    yield (
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        F.max_pool3d(x, 2),
    )
    yield F.adaptive_avg_pool2d(x, (4, 3)), F.adaptive_max_pool2d(x, (4, 2)), F.adaptive_max_pool2d(x, 1)


def resizing(m, x):
    yield (F.interpolate(x, (9, 5), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area"))
    yield F.interpolate(x, (4, 13), mode="bilinear", align_corners=True), F.interpolate(x[:, 0], 11, mode="linear")
    yield (
        F.interpolate(x, scale_factor=1.7, mode="bilinear"),
        F.interpolate(x[:, None], scale_factor=2, mode="trilinear"),
    )
    yield (F.interpolate(x, (9, 3), mode=mode, antialias=True) for mode in ("bilinear", "bicubic"))


def wrappers(m, x):
    with torch.no_grad():
        still = x * m.p + m.batch(x)
    with torch.autocast("cpu", enabled=False):
        moving = x.to(m.p.dtype) * m.p
    yield still, moving


FAMILIES = {
    views: dict,
    indexing: dict,
    writes_through_views: dict,
    pointwise: dict,
    activations: dict,
    reductions: dict,
    products: dict,
    attention: lambda: {"heads": nn.MultiheadAttention(8, 2)},
    norms: lambda: {
        "layer": nn.LayerNorm(8),
        "group": nn.GroupNorm(2, 4),
        "batch": nn.BatchNorm2d(4, affine=False),
        "tokens": nn.BatchNorm1d(8, momentum=0.3),
    },
    convolutions: lambda: {
        "conv": nn.Conv2d(4, 6, 3, (2, 1), 2, (1, 2), 2, padding_mode="reflect"),
        "deconv": nn.ConvTranspose2d(4, 2, 3, 2, 1, 1, 2),
        "same": nn.Conv2d(4, 2, 2, padding="same"),
        "line": nn.utils.parametrizations.weight_norm(nn.Conv1d(6, 2, 3)),
        "volume": nn.Conv3d(1, 2, 2),
    },
    pools: dict,
    resizing: dict,
    wrappers: lambda: {"batch": nn.BatchNorm2d(4)},
}


def side_by_side(family):
    def forward(m, x):
        groups = [[group] if torch.is_tensor(group) else group for group in family(m, x * m.gain + m.shift)]
        return torch.cat([y.flatten(1) for group in groups for y in group], 1)

    return Custom(forward, gain=SHAPE, shift=SHAPE, p=SHAPE[1:], **FAMILIES[family]())


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_a_family_of_ops(hpctrain, tmp_path, family):
    torch.manual_seed(0)
    model, x = side_by_side(family), torch.randn(10, *SHAPE)
    export(model, tmp_path / "m.pt2", x)
    with torch.no_grad():
        y = torch.randn_like(model.eval()(x))
    write_hdf5(tmp_path / "d.h5", x=x, y=y)
    start = {name: values.clone() for name, values in model.state_dict().items()}
    for device in hpctrain.devices:
        model.load_state_dict(start)
        model.double().train().requires_grad_(True)
        sections = {
            "data": {"input_axes": "NCHW"},
            "model": {"file": "m.pt2"},
            "train": {"loss": "mse"},
            "optimizer": {"lr": 2},
        }
        optimizer = torch.optim.SGD(model.parameters(), 2)
        trains_like(
            hpctrain,
            sections,
            model,
            lambda rows: F.mse_loss(model(x[rows].double()), y[rows].double()),
            10,
            optimizer,
            device=device,
        )
        np.testing.assert_allclose(hpctrain.predict("config.ini", "d.h5", device=device), model(x.double()), 1e-3, 1e-4)
        exact = read_metrics(tmp_path / "out", "step")
        hpctrain.run(
            "config.ini", "--fresh", "--set=train.precision=bf16", "--set=train.recompute=true", device=device
        ).succeeded()
        for rounded, record in zip(read_metrics(tmp_path / "out", "step"), exact, strict=True):
            assert rounded["loss"] == pytest.approx(record["loss"], rel=0.03)
        (tmp_path / "out").rename(tmp_path / device)
