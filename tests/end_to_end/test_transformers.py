"""The layers of transformers and the built-in ViT, against PyTorch."""

import numpy as np
import pytest

from harness.files import read_metrics, write_config, write_hdf5
from harness.optional import need_module, unavailable

torch = need_module("torch")
torchvision = need_module("torchvision")
safetensors = need_module("safetensors.torch")

import torch.nn.functional as F  # noqa: E402

from reference.exporting import Custom, export  # noqa: E402
from reference.steps import PLAIN, trains_like  # noqa: E402
from reference.vit import attention, vit  # noqa: E402

torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("shape", "per_position"), [((2, 13), False), ((2, 7, 9), True), ((1, 6, 3, 6), False), ((1, 3, 6, 4), True)]
)
def test_the_built_in_vit_fits_its_data_and_its_weights(hpctrain, tmp_path, device, shape, per_position):
    torch.manual_seed(0)
    model = vit(shape, 3, 8, 2, 2, 3, per_position).double()
    x, y = torch.randn(10, *shape).double(), torch.randint(3, (10, *shape[1:]) if per_position else (10,))
    write_hdf5(tmp_path / "d.h5", x=x, y=y)
    sections = {"data": {"input_axes": "NC" + "DHW"[4 - len(shape) :]}, "model": {"name": "vit", "heads": 2}}
    trains_like(
        hpctrain, sections, model, lambda rows: F.cross_entropy(model(x[rows]), y[rows]), 10, device=device, ranks=2
    )
    np.testing.assert_allclose(hpctrain.predict("config.ini", "d.h5", device=device), model(x), atol=1e-4)


def test_weights_that_do_not_tell_their_heads_are_refused(hpctrain, tmp_path):
    write_hdf5(tmp_path / "d.h5", x=np.ones((3, 2, 12)), y=np.arange(3))
    safetensors.save_file(vit((2, 12), 3, 8, 1, 2, 3).state_dict(), tmp_path / "init.safetensors")
    config = write_config(tmp_path / "config.ini", PLAIN, {"model": {"name": "vit", "init": "init.safetensors"}})
    hpctrain.run(config).refused(78, "model.heads")


def test_attention_position_and_resize_as_layers(hpctrain, tmp_path, device):
    def forward(m, x):
        coarse = F.interpolate(x, (3, 4), mode="bilinear").flatten(2).mT + m.where
        mixed = m.mix(coarse).mT.unflatten(2, (3, 4))
        return F.interpolate(F.interpolate(mixed, (4, 9), mode="bilinear", align_corners=True), (5, 7))

    torch.manual_seed(0)
    model = Custom(forward, where=(1, 12, 4), mix=attention(4, 2)).double()
    x, y = torch.randn(2, 10, 4, 5, 7).double()
    write_hdf5(tmp_path / "d.h5", x=x, y=y)
    layers = {"coarse": "resize 3x4 mode=linear", "where": "position", "mix": "attention 2"}
    layers |= {"wide": "resize size=4x9 mode=linear align_corners=true", "back": "resize from=wide,input"}
    sections = {"data": {"input_axes": "NCHW"}, "layers": layers, "train": {"loss": "mse"}}
    trains_like(hpctrain, sections, model, lambda rows: F.mse_loss(model(x[rows]), y[rows]), 10, device=device)


def test_droppath_drops_whole_samples_and_only_in_training(hpctrain, tmp_path, device):
    write_hdf5(tmp_path / "d.h5", x=np.ones((200, 1, 6)), y=np.zeros((200, 1, 6)))
    layers = {
        "layers": {"one": "prelu", "drop": "droppath 0.75"},
        "train": {"loss": "l1", "batch": 1},
        "optimizer": {"lr": 0},
    }
    hpctrain.train(write_config(tmp_path / "config.ini", PLAIN, layers, {"data": {"input_axes": "NCW"}}), device=device)
    losses = [record["loss"] for record in read_metrics(tmp_path / "out", "step")]
    assert set(losses) == {0, 4}
    assert 30 < losses.count(4) < 70
    assert (hpctrain.predict("config.ini", "d.h5", device=device) == 1).all()


@pytest.mark.parametrize("name", ["resnet101", "resnet152"])
def test_the_deep_resnets_have_torchvisions_parameters(hpctrain, tmp_path, name):
    write_hdf5(tmp_path / "d.h5", x=np.ones((2, 3, 96, 96), np.uint8), y=np.arange(2))
    config = write_config(tmp_path / "config.ini", PLAIN, {"model": {"name": name, "outputs": 1000}})
    count = torchvision.models.get_model_weights(name).DEFAULT.meta["num_params"]
    assert f"total: {count:,} parameters" in hpctrain.run("model", config).succeeded().stdout


def test_a_pretrained_vit_gives_the_same_logits_built_in_and_exported(hpctrain, tmp_path):
    try:
        weights = need_module("huggingface_hub").hf_hub_download(
            "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", "model.safetensors"
        )
    except OSError as error:
        unavailable(f"cannot download the weights of ViT-Tiny: {error}")
    torch.manual_seed(0)
    model, x = vit((3, 224, 224), 1000, 192, 12, 3, 16), F.interpolate(torch.randn(2, 3, 7, 7), 224, mode="bicubic")
    model.load_state_dict(safetensors.load_file(weights))
    write_hdf5(tmp_path / "d.h5", x=x)
    export(model, tmp_path / "m.pt2", x)
    for source in ({"name": "vit"}, {"file": "m.pt2"}):
        write_config(tmp_path / "config.ini", PLAIN, {"model": source})
        np.testing.assert_allclose(
            hpctrain.predict("config.ini", "d.h5", "--weights", weights), model(x).detach(), rtol=0, atol=1e-3
        )
