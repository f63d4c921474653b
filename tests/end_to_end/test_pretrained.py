"""ResNet weights pass between PyTorch and hpctrain, in both directions. The pretrained ones come from Hugging Face."""

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_config, write_shards
from harness.optional import need_module, unavailable
from harness.parity import check_tensors
from harness.program import REAL_GPUS

torch = need_module("torch")
torchvision = need_module("torchvision")
safetensors = need_module("safetensors.torch")

CONFIG = {
    "data": {"train": "images-0.h5", "shuffle": "none"},
    "train": {"batch": 4, "precision": "fp32"},
    "optimizer": {"lr": 0.001},
    "output": {"dir": "out", "log_every": 1},
}
FROZEN = ("conv1", "bn1", "layer1", "layer2", "layer3")


def download(model):
    hub = need_module("huggingface_hub")
    try:
        return hub.hf_hub_download(f"timm/{model}.a1_in1k", "model.safetensors")
    except OSError as error:
        unavailable(f"cannot download the weights of timm/{model}.a1_in1k: {error}")


def write_job(folder, model, count, size):
    """Smooth images with a little noise, in three classes. Returns them."""
    torch.manual_seed(0)
    x = torch.nn.functional.interpolate(torch.randn(count, 3, 7, 7), size, mode="bicubic")
    x, y = x + 0.2 * torch.randn_like(x), torch.arange(count) % 3
    write_shards(folder / "images", x.numpy(), y.numpy())
    write_config(folder / "config.ini", CONFIG, {"model": {"name": model}})
    return x, y


def load_into_torchvision(model, path, classes=1000):
    network = getattr(torchvision.models, model)(num_classes=classes)
    network.load_state_dict(safetensors.load_file(path), strict=True)
    return network.eval()


def check_logits(hpctrain, network, x, *options, device):
    arguments = ["--input", "images-0.h5", "--output", "logits.h5", f"--set=runtime.device={device}", *options]
    hpctrain.run("predict", "config.ini", *arguments, device=device).succeeded()
    with h5py.File(hpctrain.folder / "logits.h5") as file, torch.no_grad():
        logits, expected = file["predictions"][...], network(x).numpy()
    print(f"largest difference {np.abs(logits - expected).max():.1e}, largest logit {np.abs(expected).max():.1f}")
    tolerance = min(1e-3, 1e-4 * np.abs(expected).max())
    assert np.abs(expected[0] - expected[1]).max() > 10 * tolerance, "the images make no difference"
    np.testing.assert_allclose(logits, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("model", ["resnet18", "resnet50"])
def test_pretrained_weights_give_torchvisions_logits(hpctrain, tmp_path, model, device):
    weights = download(model)
    x, _ = write_job(tmp_path, model, *((5, 224) if device == "cpu" or REAL_GPUS else (2, 40)))
    check_logits(hpctrain, load_into_torchvision(model, weights), x, "--weights", weights, device=device)


@pytest.mark.parametrize("model", ["resnet18", "resnet34", "resnet50"])
def test_a_model_trained_here_loads_into_torchvision(hpctrain, tmp_path, model):
    x, _ = write_job(tmp_path, model, 4, 72)
    hpctrain.train(tmp_path / "config.ini", "train.epochs=3", "optimizer.lr=0.0001", "runtime.threads=1")
    network = load_into_torchvision(model, tmp_path / "out/model.safetensors", classes=3)
    check_logits(hpctrain, network, x, device=hpctrain.devices[0])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_files_load_exactly(hpctrain, tmp_path, dtype):
    saved = load_into_torchvision("resnet18", download("resnet18")).to(dtype).state_dict()
    safetensors.save_file(saved, tmp_path / "half.safetensors", metadata={"format": "pt"})
    write_job(tmp_path, "resnet18", 4, 40)

    settings = ["model.init=half.safetensors", "model.outputs=1000", "model.freeze=conv1,bn1,layer*", "optimizer.lr=0"]
    hpctrain.train(tmp_path / "config.ini", *settings)

    loaded = read_safetensors(tmp_path / "out")
    assert loaded.keys() == {name for name in saved if not name.endswith("num_batches_tracked")}
    for name, tensor in loaded.items():
        np.testing.assert_array_equal(tensor, saved[name].float().numpy(), name)


def fine_tune_in_pytorch(initial, x, y):
    """The losses and the final tensors."""
    network = torchvision.models.resnet18(num_classes=3).double()
    network.load_state_dict({name: torch.tensor(tensor) for name, tensor in initial.items()})
    for name in FROZEN:
        network.get_submodule(name).requires_grad_(False).eval()
    optimizer = torch.optim.SGD(network.parameters(), lr=CONFIG["optimizer"]["lr"])
    losses = []
    for images, labels in zip(x.double().split(4), y.split(4), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, {name: network.state_dict()[name].numpy() for name in initial}


def test_fine_tuning_matches_pytorch_and_leaves_frozen_tensors_alone(hpctrain, tmp_path, device):
    weights = download("resnet18")
    x, y = write_job(tmp_path, "resnet18", 8, 40)
    config = tmp_path / "config.ini"
    settings = [f"model.init={weights}", "model.init_skip=fc", f"model.freeze={','.join(FROZEN)}"]
    hpctrain.train(config, *settings, "optimizer.lr=0", "train.max_steps=1", "output.dir=start")
    pretrained = safetensors.load_file(weights)
    start = read_safetensors(tmp_path / "start")
    initial = {name: start[name] if name.startswith("fc.") else pretrained[name].numpy() for name in start}

    hpctrain.train(config, *settings, device=device)

    final = read_safetensors(tmp_path / "out")
    losses, expected = fine_tune_in_pytorch(initial, x, y)
    assert [step["loss"] for step in read_metrics(tmp_path / "out", "step")] == pytest.approx(losses, rel=1e-4)
    check_tensors(final, expected, initial, "fp32")
    for name, tensor in final.items():
        assert (tensor.tobytes() == initial[name].tobytes()) == (name.split(".")[0] in FROZEN), name


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        ("resnet18", ["model.outputs=3"], ["fc.weight", "fc.bias", "1000", "model.init_skip"]),
        ("resnet34", ["model.init_skip=fc"], ["layer1.2.conv1.weight"]),
    ],
)
def test_weights_that_do_not_fit_are_named(hpctrain, tmp_path, model, settings, words):
    write_job(tmp_path, model, 4, 40)
    options = [f"--set={setting}" for setting in (f"model.init={download('resnet18')}", *settings)]
    hpctrain.run("config.ini", *options).refused(65, *words)
