"""`hpctrain export`: ONNX Runtime must give the values of `predict`."""

import numpy as np
import pytest

from harness.files import read_dataset, read_safetensors, write_config, write_hdf5, write_safetensors
from harness.optional import need_module, unavailable
from harness.runs import snapshot
from harness.toy import toy_samples, write_toy

onnxruntime = need_module("onnxruntime")

BRIEF = {
    "data": {"train": "d.h5"},
    "train": {"epochs": 1, "batch": 4, "precision": "fp32", "loss": "mse"},
    "optimizer": {"name": "adam", "lr": 0.01},
    "output": {"dir": "out"},
}


@pytest.fixture(autouse=True)
def export(hpctrain):
    if "onnx" not in (hpctrain.build / "tests/end_to_end/parts.txt").read_text():
        unavailable("this build left out ONNX export")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f4")


def run_onnx(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    assert [port.name for port in session.get_inputs()] == list(inputs)
    values = session.run(None, {name: np.float32(x) for name, x in inputs.items()})
    for port, value in zip(session.get_outputs(), values, strict=True):
        assert port.shape == ["N", *value.shape[1:]]
    return {port.name: value for port, value in zip(session.get_outputs(), values, strict=True)}


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    spread = np.nanmax(np.nanmax(expected, 0) - np.nanmin(expected, 0))
    assert spread > 0, "the samples must make a difference"
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=1e-3 * spread)


def assert_exports(hpctrain, sections, inputs, heads=()):
    """Trains on d.h5 and predicts it, and exports once that file is gone. It returns the first output."""
    folder = hpctrain.folder
    config = write_config(folder / "config.ini", BRIEF, sections)
    hpctrain.train(config)
    hpctrain.predict(config, "d.h5")
    (folder / "d.h5").rename(folder / "moved.h5")
    hpctrain.run("export", config, "--output=m.onnx").succeeded()
    outputs = run_onnx(folder / "m.onnx", inputs)
    assert list(outputs) == ["predictions", *heads]
    for name, values in outputs.items():
        assert_close(values, read_dataset(folder / "predicted.h5", name))
    alone = run_onnx(folder / "m.onnx", {name: x[:1] for name, x in inputs.items()})["predictions"]
    assert_close(np.concatenate([alone, outputs["predictions"][1:]]), outputs["predictions"])
    return outputs["predictions"]


def axes_of(x):
    return "NC" + "DHW"[5 - x.ndim :]


@pytest.mark.parametrize(
    ("model", "shape", "per_position"),
    [
        ({"name": "mlp"}, (5,), False),
        ({"name": "convnet"}, (1, 12, 12), False),
        ({"name": "resnet18", "width": 4, "stem": "7x7"}, (3, 20, 20), False),
        ({"name": "resnet50", "width": 2}, (2, 16), False),
        ({"name": "unet", "width": 4, "depth": 2, "norm": "group"}, (1, 9, 8, 7), True),
        ({"name": "cosmoflow", "width": 2, "depth": 2}, (2, 8, 8, 8), False),
        ({"name": "vit", "width": 8, "depth": 2, "heads": 2, "patch": 4}, (3, 8, 8), False),
        ({"name": "vit", "width": 8, "depth": 1, "heads": 2, "patch": 4}, (1, 7, 10), True),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
def test_built_in_models(hpctrain, tmp_path, model, shape, per_position):
    x = normal(8, *shape)
    y = normal(8, 3, *(shape[1:] if per_position else ()))
    write_hdf5(tmp_path / "d.h5", x=x, y=y)
    data = {"input_axes": axes_of(x), "target_axes": axes_of(y)}
    assert_exports(hpctrain, {"data": data, "model": model}, {"input": x})


EVERY_LAYER = """
a = conv 6 kernel=3 padding=1:2 padding_mode=circular
b = batchnorm
c = leaky_relu slope=0.2
d = conv 6 kernel=2 dilation=2 groups=3 padding=2:0 padding_mode=reflect
e = groupnorm 2
f = elu alpha=0.7
g = maxpool kernel=3 stride=2 padding=1
h = deconv 4 kernel=2 stride=3 output_padding=2 groups=2
i = instancenorm eps=0.1
j = prelu 4
k = avgpool kernel=3 stride=3 padding=1
l = position
m = layernorm
n = attention 2
o = droppath 0.3
p = add from=o,l
q = upsample 3
r = crop 1:2
s = resize 5 mode=linear
t = gelu
u = deconv 4 kernel=3 stride=2 padding=1 output_padding=1
v = resize from=u,input
w = conv 4 kernel=3 stride=2 padding=0:1 bias=false
squeeze = global_avgpool
excite = linear 4
gate = sigmoid
gated = mul from=w,gate
smooth = silu from=w
odds = softmax
both = concat from=gated,odds
tokens = token
mixed = linear 3 per_position=true
bent = tanh
drop = dropout 0.5
flat = linear 8
kept = relu
half = scale -0.5
last = linear 2
"""


@pytest.mark.parametrize("size", [(9,), (8, 7), (5, 6, 7)], ids=str)
def test_every_kind_of_layer(hpctrain, tmp_path, size):
    x = normal(8, 2, *size)
    write_hdf5(tmp_path / "d.h5", x=x, y=normal(8, 2))
    layers = dict(line.split(" = ") for line in EVERY_LAYER.strip().splitlines())
    assert_exports(hpctrain, {"data": {"input_axes": axes_of(x)}, "layers": layers}, {"input": x})


@pytest.mark.parametrize(
    "scaling",
    [
        {"scale": 0.1, "transform": "log1p", "mean": "1, 2, 0", "std": "2, 0.5, 1", "fill": "3, 4, 50"}
        | {"target_mean": "10, -3", "target_std": "4, 0.1"},
        {"scale": 1e-8, "transform": "log1p", "std": 1e-7, "fill": 0},
        {"normalize": "channels", "fill": "mean"},
        {"normalize": "samples", "fill": "mean", "transform": "log1p"},
        {"normalize": "samples", "fill": 7, "scale": 3},
        {"normalize": "samples"},
    ],
    ids=lambda scaling: "-".join(map(str, scaling.values())),
)
def test_scaling(hpctrain, tmp_path, scaling):
    x = 30 + 5 * normal(8, 3, 4, 5)
    x[1, 0] = 0.1
    if "fill" in scaling:
        x[normal(*x.shape) > 1] = np.nan
        x[2, 1], x[3, 2, 0] = np.nan, -9999
    write_hdf5(tmp_path / "d.h5", x=x.transpose(0, 2, 3, 1), y=5 + normal(8, 2))
    data = scaling | {"input_axes": "NHWC", "missing": -9999}
    values = assert_exports(hpctrain, {"data": data, "layers": {"fc": "linear 2"}}, {"input": x})
    assert np.isfinite(values).all()


@pytest.mark.parametrize(
    ("residual", "normalize", "other_target"),
    [(True, "channels", "u"), (False, "channels", "v"), (False, "samples", "u")],
)
def test_a_forecast_with_history_and_gaps(hpctrain, tmp_path, residual, normalize, other_target):
    u, land, sst = 50 + 9 * normal(10, 2, 4, 5), normal(4, 5), 290 + normal(10, 1, 4, 5)
    sst[normal(10, 1, 4, 5) > 1] = np.nan
    write_hdf5(tmp_path / "d.h5", u=u, v=-u, land=land, sst=sst)
    data = {"input": "u, land, sst", "input_axes": "TCHW, HW, TCHW", "target": f"sst, {other_target}"}
    data |= {"target_axes": "TCHW", "lead": 1, "history": 2, "fill": "mean", "missing": "nan", "normalize": normalize}
    sections = {"data": data, "model": {"residual": str(residual).lower()}, "layers": {"a": "conv 3 padding=1"}}
    x = np.concatenate([u[:-1], u[1:], np.broadcast_to(land, (9, 1, 4, 5)), sst[:-1], sst[1:]], 1)
    values = assert_exports(hpctrain, sections, {"input": x})
    np.testing.assert_array_equal(np.isnan(values[:, 0]), np.isnan(sst[1:, 0]))


def test_further_inputs_and_heads_go_by_name(hpctrain, tmp_path):
    x, scalars = normal(8, 1, 4, 4), 100 + 20 * normal(8, 3)
    write_hdf5(tmp_path / "d.h5", x=x, y=np.arange(8) % 3, scalars=scalars, energy=500 + 70 * normal(8, 2))
    sections = {
        "data": {"input_axes": "NCHW", "normalize": "channels"},
        "data.scalars": {"input": "scalars", "input_axes": "NC", "channels": "2, 0"},
        "data.energy": {"target": "energy", "loss": "mse"},
        "layers": {"seen": "linear 4", "both": "concat from=seen,scalars", "energy": "linear 2"}
        | {"kind": "linear 3 from=both"},
        "train": {"loss": "cross_entropy"},
    }
    assert_exports(hpctrain, sections, {"input": x, "scalars": scalars[:, [2, 0]]}, ["energy"])


def test_a_model_of_patches_takes_one_patch_of_any_size_that_is_set(hpctrain, tmp_path):
    x = normal(4, 1, 12, 12)
    write_hdf5(tmp_path / "d.h5", x=x, y=(x[:, 0] > 0).astype("u1"))
    sections = {"data": {"input_axes": "NCHW", "patch": "8x8", "mean": 1}, "train": {"loss": "dice"}}
    config = write_config(tmp_path / "config.ini", BRIEF, sections, {"model": {"name": "unet", "width": 8, "depth": 2}})
    hpctrain.train(config)
    (tmp_path / "d.h5").unlink()
    for side, options in ((8, []), (12, ["--set=data.patch=12x12"])):
        patches = x[..., :side, :side]
        write_hdf5(tmp_path / "new.h5", x=patches)
        hpctrain.run("export", config, "--output=m.onnx", *options).succeeded()
        values = run_onnx(tmp_path / "m.onnx", {"input": patches})["predictions"]
        assert_close(values, hpctrain.predict(config, "new.h5", *options))


def test_an_imported_model(hpctrain, tmp_path):
    torch = need_module("torch")
    nn, F = torch.nn, torch.nn.functional

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(2, 4, 3)
            self.attention = nn.MultiheadAttention(4, 2, dropout=0.1)
            self.first, self.tied, self.head = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4 * 18, 3)
            self.tied.weight = self.first.weight

        def forward(self, x):
            centred = self.conv.weight - self.conv.weight.mean((1, 2, 3), keepdim=True)
            x = F.conv2d(F.pad(x, (1, 1, 1, 1), mode="replicate"), centred, self.conv.bias)
            x = F.max_pool2d(F.pad(x - 1, (1, 0, 0, 1)), 2, ceil_mode=True)
            x = F.adaptive_avg_pool2d(F.interpolate(x.roll(1, 3), size=(7, 6), mode="bicubic"), (3, 4))
            tokens = x.flatten(2).permute(2, 0, 1)
            tokens = tokens + self.attention(tokens, tokens, tokens, need_weights=False)[0]
            rows = self.tied(self.first(tokens.reshape(-1, 4)).tanh()).reshape(12, -1, 4)
            v = 4 * F.normalize(rows.transpose(0, 1), dim=1)
            positive = v.abs() + 0.5
            terms = [F.relu6(9 * v), F.hardswish(v), F.hardsigmoid(v), F.gelu(v, approximate="tanh"), F.softplus(v)]
            terms += [v.exp(), v.erf(), v.sin(), v.cos(), positive.log(), positive.sqrt(), positive.rsqrt()]
            terms += [v / positive, v.clamp(-0.5, 0.5), torch.where(v > 0, v, v.detach() * v), v.floor(), v.cumsum(1)]
            terms += [v.masked_fill(v.floor() == 0, 2)]
            return self.head(torch.cat(terms, 2).mean(1))

    torch.manual_seed(0)
    x = normal(8, 2, 8, 8)
    program = torch.export.export(Model(), (torch.tensor(x[:3]),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, tmp_path / "m.pt2")
    write_hdf5(tmp_path / "d.h5", x=x, y=normal(8, 3))
    assert_exports(hpctrain, {"data": {"input_axes": "NCHW", "std": 2}, "model": {"file": "m.pt2"}}, {"input": x})


def test_the_choice_of_weights_and_several_ranks(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    x = {"input": toy_samples(21, 1)[0][:, None]}
    hpctrain.run("export", config, "--output=m.onnx", "--weights=best", ranks=2).succeeded()
    best = hpctrain.predict(config, "validation-0.h5", "--weights=best")
    assert_close(run_onnx(tmp_path / "m.onnx", x)["predictions"], best)

    # Weights from elsewhere record no shapes, so the training files must tell.
    tensors = {name: 2 * tensor for name, tensor in read_safetensors(tmp_path / "out").items()}
    other = f"--weights={write_safetensors(tmp_path / 'other.safetensors', tensors)}"
    hpctrain.run("export", config, "--output=m.onnx", other).succeeded()
    assert_close(run_onnx(tmp_path / "m.onnx", x)["predictions"], hpctrain.predict(config, "validation-0.h5", other))
    hpctrain.run("export", config, "--output=m.onnx", other, "--set=data.train=gone.h5").refused(65, "gone.h5")


def test_bad_input_gets_one_error_and_changes_no_file(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.run("export", config).refused(64, "--output")
    hpctrain.run("export", config, "--output=m.onnx").refused(65, "there is no trained model")
    hpctrain.train(config)
    hpctrain.run("export", config, "--output=m.onnx").succeeded()
    other = write_config(
        tmp_path / "other.ini", {"data": {"train": "train-*.h5", "scale": 1}, "output": {"dir": "out"}}
    )
    before = snapshot(tmp_path)

    for name in ("config.ini", "train-0.h5", "out/model.safetensors", "out"):
        hpctrain.run("export", config, "--output", name).refused(64, name, "not an ONNX model")
    hpctrain.run("export", config, "--output=config.ini", ranks=2).refused(64, "not an ONNX model")
    hpctrain.run("export", config, "--output=nowhere/m.onnx").refused(74, "nowhere")
    hpctrain.run("export", other, "--output=m.onnx").refused(78, "scale", "0.004")
    hpctrain.run("export", config, "--output=m.onnx", "--set=data.mean=1, 2").refused(78, "data.mean has 2 values")
    hpctrain.run("export", config, "--output=m.onnx", "--set=layers.fc=linear 4").refused(65, "fc.weight")
    assert snapshot(tmp_path) == before
