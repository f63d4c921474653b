"""fp16 with dynamic loss scaling, against PyTorch's autocast and GradScaler."""

import re

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config, write_hdf5
from harness.optional import need_module
from harness.runs import assert_same_run
from harness.toy import write_toy

torch = need_module("torch")

from torch import nn  # noqa: E402

torch.set_num_threads(1)

FP16 = {"train": {"precision": "fp16"}}


def skipped_steps(result):
    return [int(step) for step in re.findall(r"step (\d+) overflowed fp16", result.stdout)]


def losses(folder):
    return [record["loss"] for record in read_metrics(folder, "step")]


def write_job(folder, x, y, *changes, **more):
    write_hdf5(folder / "data.h5", x=x, y=y, **more)
    job = {
        "data": {"train": "data.h5", "shuffle": "none"},
        "layers": {"fc1": "linear 16", "act": "tanh", "fc2": "linear 2"},
        "train": {"epochs": 10, "batch": 12, "loss": "mse", "precision": "fp16"},
        "optimizer": {"name": "adam", "lr": 0.01},
        "output": {"dir": "out", "log_every": 1},
    }
    return write_config(folder / "config.ini", job, *changes)


def regression(count=20):
    random = np.random.default_rng(0)
    return random.standard_normal((count, 8), np.float32), 3 + random.standard_normal((count, 2), np.float32)


@pytest.mark.parametrize("ranks", [1, 3])
def test_it_skips_the_steps_that_pytorch_does_and_follows_its_weights(hpctrain, tmp_path, ranks):
    x, y = regression()
    # One sample alone overflows, so that the other ranks' own gradients are finite.
    y = (y - 3) / 4
    y[3] = 100
    config = write_job(tmp_path, x, y, {"optimizer": {"clip_norm": 5}})
    hpctrain.train(config, "output.dir=start", "optimizer.lr=0", "train.precision=fp32", "train.max_steps=1")
    result = hpctrain.train(config, ranks=ranks, device="cuda")

    model = nn.ModuleDict({"fc1": nn.Linear(8, 16), "fc2": nn.Linear(16, 2)})
    model.load_state_dict({name: torch.tensor(value) for name, value in read_safetensors(tmp_path / "start").items()})
    optimizer, scaler = torch.optim.Adam(model.parameters(), 0.01), torch.amp.GradScaler("cpu")
    expected, skipped = [], []
    for step, rows in enumerate(10 * [slice(0, 12), slice(12, 20)], 1):
        with torch.autocast("cpu", torch.float16):
            output = model["fc2"](model["fc1"](torch.tensor(x[rows])).tanh())
        loss = nn.functional.mse_loss(output.float(), torch.tensor(y[rows]))
        optimizer.zero_grad()
        scale = scaler.get_scale()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        scaler.step(optimizer)
        scaler.update()
        expected.append(loss.item())
        skipped += [step] * (scaler.get_scale() < scale)

    assert 2 < len(skipped) < 10
    assert skipped_steps(result) == skipped
    np.testing.assert_allclose(losses(tmp_path / "out"), expected, rtol=2e-3)
    for name, tensor in read_safetensors(tmp_path / "out").items():
        np.testing.assert_allclose(tensor, model.state_dict()[name], atol=2e-3, err_msg=name)


def test_a_resume_keeps_the_scale_and_adams_count(hpctrain, tmp_path):
    x, y = regression()
    changes = {"data": {"validation_fraction": 0.2}, "layers": {"act": "batchnorm"}, "optimizer": {"ema": 0.9}}
    config = write_job(tmp_path, x, 10 * y, changes)
    skipped = skipped_steps(hpctrain.train(config, "output.dir=unbroken", ranks=2, device="cuda"))
    assert skipped[:3] == [1, 2, 3]
    hpctrain.train(config, "train.max_steps=2", ranks=2, device="cuda")
    assert (read_safetensors(tmp_path / "out")["act.running_var"] == 1).all()
    for step in (skipped[-1] + 2, ""):
        hpctrain.train(config, f"train.max_steps={step}", ranks=2, device="cuda")
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")


def test_the_scale_doubles_after_2000_clean_steps(hpctrain, tmp_path):
    x, y = np.ones((1, 1), np.float32) / 64, np.zeros((1, 1), np.float32)
    layers = {"fc1": "linear 1 bias=false", "act": None, "fc2": None}
    changes = {"layers": layers, "train": {"epochs": 2003, "batch": 1}, "output": {"log_every": 1000}}
    assert not skipped_steps(hpctrain.train(write_job(tmp_path, x, y, changes), device="cuda"))
    with h5py.File(max((tmp_path / "out/checkpoints").glob("*.h5"))) as file:
        assert [file.attrs[name] for name in ("loss_scale", "steps_at_loss_scale", "updates")] == [2**17, 3, 2003]


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_the_size_of_sample_weights_does_not_matter(hpctrain, tmp_path, size):
    x, y = regression()
    weights = np.linspace(1, 2, len(x), dtype=np.float32)
    config = write_job(tmp_path, x, y, {"data": {"weight": "w"}}, w=weights, scaled=size * weights)
    hpctrain.train(config, "output.dir=plain", device="cuda")
    hpctrain.train(config, "data.weight=scaled", device="cuda")
    assert losses(tmp_path / "plain")[-2] < 0.8 * losses(tmp_path / "plain")[0]
    np.testing.assert_allclose(losses(tmp_path / "out"), losses(tmp_path / "plain"), rtol=2e-3)


def test_a_u_net_with_summed_losses_takes_the_steps_of_fp32(hpctrain, tmp_path):
    x = np.random.default_rng(0).standard_normal((4, 1, 32, 32), np.float32)
    job = {
        "data": {"input_axes": "NCHW"},
        "layers": {"fc1": None, "act": None, "fc2": None},
        "model": {"name": "unet", "width": 8, "depth": 2},
        "train": {"epochs": 4, "batch": 4, "loss": "cross_entropy + dice"},
        "optimizer": {"name": "sgd", "lr": 0.05},
    }
    config = write_job(tmp_path, x, (x[:, 0] > 0.5).astype(np.uint8), job)
    config.write_text(config.read_text().replace("[layers]", ""))
    hpctrain.train(config, "output.dir=exact", "train.precision=fp32")
    assert not skipped_steps(hpctrain.train(config, ranks=2, device="cuda"))
    np.testing.assert_allclose(losses(tmp_path / "out"), losses(tmp_path / "exact"), rtol=5e-3)


@pytest.mark.parametrize(("inputs", "targets", "step", "what"), [(1e6, 1, 1, "loss"), (1, 1e9, 17, "gradient")])
def test_what_no_scale_can_mend_is_divergence(hpctrain, tmp_path, inputs, targets, step, what):
    x, y = regression()
    config = write_job(tmp_path, inputs * x, targets * y)
    hpctrain.run(config, ranks=2, device="cuda").refused(70, f"diverged at step {step}: the {what}", "65504")


def test_its_weights_predict_anywhere_but_the_cpu_cannot_train_in_it(hpctrain, tmp_path):
    config = write_toy(tmp_path, FP16, {"train": {"epochs": 4}})
    hpctrain.run(config, device="cpu").refused(69, "cannot compute in fp16", "Only GPUs")
    hpctrain.train(config, device="cuda")
    assert read_metrics(tmp_path / "out", "validation")[-1]["accuracy"] > 0.9
    narrow = hpctrain.predict(config, "validation-*.h5", device="cuda")
    exact = hpctrain.predict(config, "validation-*.h5", "--set=train.precision=fp32")
    assert 0 < np.abs(narrow - exact).max() < 0.02
    np.testing.assert_allclose(
        hpctrain.predict(config, "validation-*.h5", "--set=train.precision=auto"), exact, atol=0.1
    )
