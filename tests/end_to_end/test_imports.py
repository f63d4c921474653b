"""A model from `model.file` gets all that a built-in one has, and a bad archive gets one clear error."""

import json
import re
import zipfile
from collections import OrderedDict

import numpy as np
import pytest

from harness.files import read_dataset, read_metrics, read_safetensors, write_config, write_hdf5
from harness.optional import need_module
from harness.runs import assert_same_run

torch = need_module("torch")
torchvision = need_module("torchvision")
safetensors = need_module("safetensors.torch")

import torch.nn.functional as F  # noqa: E402
from torch import nn  # noqa: E402

from reference.exporting import Custom, export  # noqa: E402
from reference.steps import PLAIN, trains_like  # noqa: E402

torch.set_num_threads(1)
FILE = {"model": {"file": "m.pt2"}}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def write_job(folder, model, shape=(2, 4, 4), *sections, samples=10):
    x, y = torch.randn(samples, *shape), torch.arange(samples) % 3
    write_hdf5(folder / "d.h5", {"axes": "NC" + "HW"[3 - len(shape) :]}, x=x, y=y)
    if model is not None:
        export(model, folder / "m.pt2", x)
    write_config(folder / "config.ini", PLAIN, FILE, *sections)
    return x, y


def small(activation=nn.ReLU, dropout=0.0):
    parts = {"conv": nn.Conv2d(2, 4, 3), "norm": nn.BatchNorm2d(4), "act": activation(), "flat": nn.Flatten()}
    return nn.Sequential(OrderedDict(parts, drop=nn.Dropout(dropout), fc=nn.Linear(16, 3)))


def test_swin_trains_alike_on_three_gpus_and_loads_back_strictly(hpctrain, tmp_path):
    model = torchvision.models.SwinTransformer([2, 2], 8, [2], [2], [2, 2], stochastic_depth_prob=0, num_classes=3)
    x, y = write_job(tmp_path, model, (3, 8, 10))
    model.double()
    sections = FILE | {"data": {"input_axes": "NCHW"}}
    trains_like(
        hpctrain,
        sections,
        model,
        lambda rows: F.cross_entropy(model(x[rows].double()), y[rows]),
        10,
        device="cuda",
        ranks=3,
    )
    model.load_state_dict(safetensors.load_file(tmp_path / "out/model.safetensors"), strict=True)
    np.testing.assert_allclose(hpctrain.predict("config.ini", "d.h5"), model(x.double()), atol=1e-5)


def test_tied_frozen_unused_and_strided_tensors_and_buffers(hpctrain, tmp_path):
    def forward(m, x):
        return m.second(m.first(m.norm(m.conv(x * m.factor)).mean((2, 3))).tanh())[:, m.order]

    model = Custom(
        forward,
        conv=nn.Conv2d(2, 3, 2),
        norm=nn.BatchNorm2d(3),
        first=nn.Linear(3, 3),
        second=nn.Linear(3, 3),
        unused=(2, 2),
    )
    model.to(memory_format=torch.channels_last)
    model.second.weight = model.first.weight
    model.norm.weight.requires_grad_(False)
    model.register_buffer("factor", torch.tensor(1.5))
    model.register_buffer("order", torch.tensor([2, 0, 1]))
    x, y = write_job(tmp_path, model)
    model.double()
    sections = FILE | {"optimizer": {"weight_decay": 0.1}}
    optimizer = torch.optim.SGD(model.parameters(), 0.05, weight_decay=0.1)
    trains_like(
        hpctrain, sections, model, lambda rows: F.cross_entropy(model(x[rows].double()), y[rows]), 10, optimizer
    )
    saved = safetensors.load_file(tmp_path / "out/model.safetensors")
    assert saved.keys() == model.state_dict().keys()
    assert saved["order"].tolist() == [2, 0, 1]
    np.testing.assert_allclose(hpctrain.predict("config.ini", "d.h5"), model(x.double()), atol=1e-5)


def test_freeze_init_and_init_skip(hpctrain, tmp_path):
    model, other = small(), small()
    write_job(tmp_path, model)
    safetensors.save_file(other.state_dict(), tmp_path / "other.safetensors")
    hpctrain.train("config.ini", "model.freeze=conv, norm, fc.bias")
    for name, values in read_safetensors(tmp_path / "out").items():
        assert np.array_equal(values, model.state_dict()[name]) == (name != "fc.weight"), name

    hpctrain.train("config.ini", "model.init=other.safetensors", "model.init_skip=fc", "optimizer.lr=0", "output.dir=a")
    hpctrain.train("config.ini", "model.init_skip=fc", "optimizer.lr=0", "output.dir=b")
    for folder, source, is_exported in (("a", other, True), ("b", model, False)):
        tensors = read_safetensors(tmp_path / folder)
        assert np.array_equal(tensors["conv.weight"], source.conv.weight.detach())
        assert np.array_equal(tensors["fc.weight"], model.fc.weight.detach()) == is_exported


def drawing():
    def forward(m, x):
        tokens = F.dropout(m.embed(x.flatten(2).permute(2, 0, 1)), 0.3, m.training)
        tokens = m.attention(tokens, tokens, tokens, need_weights=False)[0].permute(1, 2, 0)
        kept = F.dropout1d(tokens, 0.2, m.training) + torchvision.ops.stochastic_depth(tokens, 0.4, "row", m.training)
        gate = (0.7 + torch.rand(x.shape[0], 1, 1)).floor() / 0.7 if m.training else 1
        return m.fc((kept * gate).mean(2))

    return Custom(forward, embed=nn.Linear(2, 8), attention=nn.MultiheadAttention(8, 2, 0.2), fc=nn.Linear(8, 3))


def test_draws_follow_the_sample_and_give_way_to_their_means(hpctrain, tmp_path):
    model = drawing()
    x, _ = write_job(tmp_path, model, (2, 4, 4), {"train": {"epochs": 2}})
    hpctrain.train("config.ini")
    hpctrain.train(
        "config.ini", "output.dir=shared", "train.micro_batch=1", "train.recompute=true", device="cuda", ranks=2
    )
    alone, shared = read_safetensors(tmp_path / "out"), read_safetensors(tmp_path / "shared")
    for name in alone:
        np.testing.assert_allclose(shared[name], alone[name], atol=1e-5)

    hpctrain.train("config.ini", "output.dir=still", "optimizer.lr=0")
    losses = [record["loss"] for record in read_metrics(tmp_path / "still", "step")]
    assert losses[:2] != losses[2:], "each epoch draws anew"
    np.testing.assert_allclose(
        hpctrain.predict("config.ini", "d.h5", "--set=output.dir=still"), model.eval()(x).detach(), atol=1e-5
    )


def test_a_draw_keeps_the_share_that_it_should(hpctrain, tmp_path):
    def forward(m, x):
        return m.zero + torch.cat([torch.empty_like(x).bernoulli_(0.3), (torch.rand_like(x) > 0.9).float()], 1)

    model = Custom(forward, zero=(1,))
    nn.init.zeros_(model.zero)
    write_job(tmp_path, model, (1000,), {"train": {"loss": "l1", "batch": 10}})
    write_hdf5(tmp_path / "d.h5", x=np.ones((10, 1000)), y=np.zeros((10, 2000)))
    hpctrain.train("config.ini")
    assert read_metrics(tmp_path / "out", "step")[0]["loss"] == pytest.approx(0.2, abs=0.01)


def test_a_drawn_mask_that_selects_gives_way_to_its_mean_and_is_one_draw(hpctrain, tmp_path):
    def forward(m, x):
        draw, x = torch.rand_like(x), x + m.zero
        kept = torch.empty_like(x).bernoulli_(0.75)
        whole = x * (draw < 0.25) + x * (draw >= 0.25)
        return torch.cat([whole, x.masked_fill(draw < 0.25, 0), torch.where(kept.bool(), x, 5), x * ~(kept == 0)], 1)

    model = Custom(forward, zero=(1,))
    nn.init.zeros_(model.zero)
    write_job(tmp_path, model, (50,), {"train": {"loss": "l1"}, "optimizer": {"lr": 0}})
    write_hdf5(
        tmp_path / "d.h5", x=np.ones((10, 50)), y=np.pad(np.ones((10, 50)), ((0, 0), (0, 150)), constant_values=np.nan)
    )
    hpctrain.train("config.ini", "data.missing=nan")
    assert [record["loss"] for record in read_metrics(tmp_path / "out", "step")] == [0, 0]
    np.testing.assert_allclose(hpctrain.predict("config.ini", "d.h5")[0], np.repeat([1, 0.75, 2, 0.75], 50))


def test_positions_times_frequencies_stay_exact_in_bf16(hpctrain, tmp_path):
    def forward(m, x):
        return m.fc(x) * 0 + torch.einsum("i,j->ij", torch.arange(1000.0, 1003.0), m.frequency).cos().T

    model = Custom(forward, fc=nn.Linear(4, 3))
    model.register_buffer("frequency", torch.tensor([0.7]))
    x, _ = write_job(tmp_path, model, (4,), {"train": {"precision": "bf16"}})
    hpctrain.train("config.ini")
    np.testing.assert_allclose(hpctrain.predict("config.ini", "d.h5"), model(x).detach(), atol=0.01)


def test_what_gets_no_gradient_keeps_its_values(hpctrain, tmp_path):
    def forward(m, x):
        with torch.no_grad():
            features = m.teacher(x)
        return m.head(m.decoder(m.encoder(features))[:, m.order]) * m.head.scale

    layers = {name: nn.Linear(3, 3) for name in ("teacher", "encoder", "decoder", "head")}
    model = Custom(forward, **layers)
    model.decoder.weight = model.encoder.weight
    model.head.register_buffer("scale", torch.tensor(5.0))
    model.register_buffer("order", torch.tensor([2, 0, 1]))
    write_job(tmp_path, model, (3,), {"optimizer": {"weight_decay": 0.1}})
    hpctrain.train("config.ini", "model.freeze=decoder", "model.init_skip=head")
    changed = {
        name
        for name, values in read_safetensors(tmp_path / "out").items()
        if not np.array_equal(values, model.state_dict()[name])
    }
    assert changed == {"encoder.bias", "head.weight", "head.bias"}

    state = {name: values.clone() for name, values in model.state_dict().items()}
    safetensors.save_file(state | {"order": torch.arange(3)}, tmp_path / "other.safetensors")
    hpctrain.run("config.ini", "--fresh", "--set=model.init=other.safetensors").refused(65, "buffer order")


@pytest.mark.parametrize(
    "write", [lambda m, x: m.count.detach().add_(1), lambda m, x: torch._foreach_mul_([m.count], 0.5)]
)
def test_a_model_that_changes_its_buffers_is_refused(hpctrain, tmp_path, write):
    model = Custom(lambda m, x: (write(m, x), m.fc(x) * m.count)[1], fc=nn.Linear(4, 3))
    model.register_buffer("count", torch.ones(1))
    write_job(tmp_path, model, (4,))
    hpctrain.run("config.ini").refused(78, "cannot run")


def test_it_resumes_exactly_and_only_with_its_own_graph(hpctrain, tmp_path, device):
    x, _ = write_job(
        tmp_path,
        small(dropout=0.2),
        (2, 4, 4),
        {"train": {"epochs": 2}, "optimizer": {"name": "adamw"}, "data": {"validation_fraction": 0.2}},
    )
    hpctrain.train("config.ini", "output.dir=unbroken", device=device)
    hpctrain.train("config.ini", "train.max_steps=1", device=device)
    export(small(nn.GELU, 0.2), tmp_path / "m.pt2", x)
    hpctrain.run("config.ini").refused(78, "m.pt2", "another graph", "--fresh")
    hpctrain.run("predict", "config.ini", "--input=d.h5", "--output=p.h5").refused(78, "another graph")
    hpctrain.predict("config.ini", "d.h5", "--set=model.file=m.pt2")
    export(small(dropout=0.2), tmp_path / "m.pt2", x[:2])
    hpctrain.train("config.ini", device=device)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")


def test_further_arguments_and_outputs_go_by_name(hpctrain, tmp_path):
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(8, 4)

        def forward(self, x, scalars):
            y = self.fc(torch.cat([x, scalars], 1))
            return {"kind": y[:, :3], "spectrum": torch.fft.rfft(y).abs(), "energy": y[:, 3]}

    model, x, scalars, y, energy = Two(), torch.randn(10, 6), torch.randn(10, 2), torch.arange(10) % 3, torch.randn(10)
    write_hdf5(tmp_path / "d.h5", x=x, y=y, scalars=scalars, energy=energy)
    export(model, tmp_path / "m.pt2", x, scalars)

    def loss(rows):
        outputs = model(x[rows], scalars[rows])
        return F.cross_entropy(outputs["kind"], y[rows]) + F.mse_loss(outputs["energy"], energy[rows])

    sections = FILE | {"data.scalars": {"input": "scalars"}, "data.energy": {"target": "energy", "loss": "mse"}}
    trains_like(hpctrain, sections, model, loss, 10)
    hpctrain.predict("config.ini", "d.h5")
    np.testing.assert_allclose(
        read_dataset(tmp_path / "predicted.h5", "energy").ravel(), model(x, scalars)["energy"], atol=1e-5
    )
    hpctrain.run(write_config(tmp_path / "bad.ini", PLAIN, FILE), "--fresh").refused(78, "'scalars'", "[data.scalars]")
    write_config(tmp_path / "bad.ini", PLAIN, sections, {"data.mass": {"target": "energy", "loss": "mse"}})
    hpctrain.run("bad.ini", "--fresh").refused(78, "mass", "spectrum, energy")


@pytest.mark.parametrize("job", ["patches", "rollout", "sweep"])
def test_it_trains_as_the_same_layers_do(hpctrain, tmp_path, job):
    model = nn.Sequential(OrderedDict(a=nn.Conv2d(2, 3, 3, padding=1), b=nn.Tanh(), c=nn.Conv2d(3, 2, 1)))
    x = torch.randn(12, 2, 7, 9) if job == "patches" else torch.randn(12, 2, 4, 4)
    write_hdf5(tmp_path / "d.h5", x=x, y=x.flip(1))
    export(model, tmp_path / "m.pt2", x[..., :4, :4].clone())
    safetensors.save_file(model.state_dict(), tmp_path / "init.safetensors")
    sections = {
        "patches": {"data": {"input_axes": "NCHW", "patch": "4x4"}},
        "rollout": {
            "data": {"input_axes": "TCHW", "target_axes": "TCHW", "target": "x", "lead": 1},
            "train": {"rollout": 2},
        },
        "sweep": {
            "data": {"input_axes": "NCHW", "validation_fraction": 0.25},
            "optimizer": {"lr": None},
            "sweep": {"optimizer.lr": "0.1 | 0.01"},
        },
    }[job]
    layers = {
        "model": {"init": "init.safetensors"},
        "layers": {"a": "conv 3 padding=1", "b": "tanh", "c": "conv 2 kernel=1"},
    }
    predictions = []
    for name, source in (("imported", FILE), ("listed", layers)):
        config = write_config(
            tmp_path / f"{name}.ini", PLAIN, sections, source, {"train": {"loss": "mse"}, "output": {"dir": name}}
        )
        hpctrain.train(config)
        predictions.append(hpctrain.predict(config, "d.h5"))
    np.testing.assert_array_equal(*predictions)


def test_multihead_attention_copies_nothing(hpctrain, tmp_path):
    def forward(m, x):
        return m.head(m.block(m.embed(x)).mean(1))

    block = nn.TransformerEncoderLayer(32, 2, 16, 0, batch_first=True)
    write_job(tmp_path, Custom(forward, embed=nn.Linear(4, 32), block=block, head=nn.Linear(32, 3)), (5, 4))
    for device in hpctrain.devices:
        options = ("--plan", f"--set=runtime.device={device}", "--set=train.precision=bf16")
        plan = hpctrain.run("model", "config.ini", *options).succeeded().stdout
        kinds = set(re.findall(r"ward +block\.self_attn +(\w+)", plan))
        assert "attention" in kinds
        assert not kinds & {"copy", "slice", "concat"}


def test_resnet18_compiles_to_the_steps_of_the_built_in_one(hpctrain, tmp_path):
    write_job(tmp_path, torchvision.models.resnet18(num_classes=3), (3, 96, 96))
    write_config(tmp_path / "built-in.ini", PLAIN, {"model": {"name": "resnet18"}})

    def steps(config):
        plan = hpctrain.run("model", config, "--plan", "--set=runtime.device=cuda").succeeded().stdout
        return re.findall(r"^ *\d+ +(\w+) +\S+ +(\S+(?: weights| data)?)", plan, re.MULTILINE)

    assert ("forward", "batchnorm+add+relu") in steps("built-in.ini")
    assert steps("config.ini") == steps("built-in.ini")
    listing = hpctrain.run("model", "config.ini").succeeded().stdout
    assert re.search(r"layer1.0.conv1 += Conv2d +# +Nx64x24x24 +36,864", listing)
    assert "total: 11,178,051 parameters" in listing


def test_all_unsupported_ops_are_listed_at_once(hpctrain, tmp_path):
    class Spectral(nn.Module):
        def forward(self, x):
            return torch.fft.rfft(x).real.sum(2)

    def forward(m, x):
        pooled = F.max_pool2d(x, 2, 1, dilation=2)
        return m.fc(m.inner(pooled.sort(2).values).flatten(1))

    write_job(tmp_path, Custom(forward, inner=Spectral(), fc=nn.Linear(4, 3)))
    error = hpctrain.run("config.ini", ranks=2).refused(
        78, "fft_rfft is not supported, in module inner", "with a dilation", "sort"
    )
    assert re.search(r"test_imports.py:\d+: return torch.fft.rfft\(x\)", error)


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x - x.mean(0),
        lambda x: x.softmax(0),
        lambda x: x + x[:1],
        lambda x: x.flip(0),
        lambda x: x.T.reshape(x.shape),
        lambda x: x.reshape(4, -1).T,
        lambda x: x @ (x.T @ x),
        lambda x: (x.flatten() + x.T.flatten()).reshape(x.shape),
    ],
)
def test_a_model_that_mixes_samples_is_refused(hpctrain, tmp_path, mix):
    write_job(tmp_path, Custom(lambda m, x: m.fc(mix(x)), fc=nn.Linear(4, 3)), (4,))
    hpctrain.run("config.ini").refused(78, "mixes the samples")


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, change(name, content))


def test_a_wrong_export_is_named_with_its_cure(hpctrain, tmp_path):
    model, path = small(), tmp_path / "m.pt2"
    x, _ = write_job(tmp_path, model)
    good = path.read_bytes()

    def refused(code, *words):
        hpctrain.run("config.ini").refused(code, "m.pt2", *words)
        path.write_bytes(good)

    torch.save(model.state_dict(), path)
    refused(65, "torch.save", "torch.export.export(model.train()")
    torch.jit.save(torch.jit.trace(model, x), path)
    refused(65, "TorchScript", "torch.export.export(model.train()")
    path.write_bytes(good[: len(good) // 2])
    refused(65, "cut short")
    path.unlink()
    refused(65, "cannot be read")
    weights = model.fc.weight.detach().numpy().tobytes()
    path.write_bytes(good.replace(weights, bytes(4) + weights[4:]))
    refused(65, "damaged", "CRC")
    rewrite(path, lambda name, content: content.replace(b'"major": 8', b'"major": 9'))
    refused(65, "schema 9.", "Update hpctrain")
    huge = json.dumps({"as_int": 2**40}).encode()
    rewrite(path, lambda name, content: content.replace(b'{"as_int": 16}', huge) if "config" in name else content)
    refused(65, "damaged", "fc.weight")
    torch.export.save(torch.export.export(model, (x,)), path)
    refused(78, "fixed size of batch", "Dim.DYNAMIC")
    export(model.eval(), path, x)
    refused(78, "evaluation mode", "model.train()")
    export(nn.Sequential(nn.Flatten(), nn.Linear(50, 3)), path, torch.randn(3, 2, 5, 5))
    refused(78, "Nx2x5x5", "Nx2x4x4")
    export(nn.Sequential(nn.Flatten(), nn.utils.parametrizations.spectral_norm(nn.Linear(32, 3))), path, x)
    refused(78, "cannot run", "SpectralNorm")
    hpctrain.run("config.ini", "--set=model.name=mlp").refused(78, "model.file", "Keep one")
