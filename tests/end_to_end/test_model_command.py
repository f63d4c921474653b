"""`hpctrain model`."""

import pytest

from harness.files import write_config
from harness.masks import write_masks
from harness.runs import history, snapshot, tensor_bytes
from harness.toy import TOY, write_toy

BUILT_INS = {
    "cosmoflow": (write_toy, {"width": 2}),  # it has dropout
    "resnet18": (write_toy, {"width": 2, "freeze": "layer1"}),
    "unet": (write_masks, {"width": 2}),
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_the_printed_layers_train_exactly_as_the_built_in_model_does(hpctrain, tmp_path, name):
    write, options = BUILT_INS[name]
    no_layers = {"layers": dict.fromkeys([*TOY["layers"], "head"]), "optimizer": {"lr": 0.01}}
    config = write(tmp_path, no_layers, {"model": {"name": name, **options}})
    listing = hpctrain.run("model", config).succeeded().stdout
    hpctrain.train(config, "output.dir=built-in")

    write(tmp_path, no_layers, {"model": {"freeze": options.get("freeze")}})
    config.write_text(config.read_text().replace("[layers]", listing))
    hpctrain.train(config)
    for file in ("model.safetensors", "best.safetensors"):
        assert tensor_bytes(tmp_path / "out" / file) == tensor_bytes(tmp_path / "built-in" / file)
    assert history(tmp_path / "out") == history(tmp_path / "built-in")
    assert hpctrain.run("model", config).succeeded().stdout == listing


@pytest.mark.parametrize("ranks", [None, 2])
def test_it_prints_the_section_once_and_needs_no_gpu_and_writes_nothing(hpctrain, tmp_path, ranks):
    config = write_toy(tmp_path, {"runtime": {"device": "cuda"}, "optimizer": {"milestones": 1}})
    before = snapshot(tmp_path)
    result = hpctrain.run("model", config, "--set=layers.fc=linear 7", ranks=ranks, device="cpu").succeeded()
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert [line.split()[0] for line in lines if not line.startswith("#")] == ["[layers]", *TOY["layers"]]
    assert "fc = linear 7 # 7 119 224" in lines
    assert len(result.messages("warning")) == 1
    assert snapshot(tmp_path) == before
    assert not (tmp_path / "out").exists()


def test_it_touches_no_gpu(site):
    run = site.start(1, command=["model"])
    assert run.wait().succeeded().stdout.startswith("[layers]")
    assert run.traced("contexts") == [[]]


def test_a_layer_that_does_not_fit_is_reported_with_its_line(hpctrain, tmp_path):
    write_toy(tmp_path)
    config = write_config(tmp_path / "odd.ini", TOY, {"layers": {"sum": "add from=pool,fc"}})
    result = hpctrain.run("model", config)
    result.refused(78, "odd.ini:12", "4x2x2 and 3")
    assert result.stdout == ""
