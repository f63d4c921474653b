"""Starting from given weights: skipped tensors, frozen layers, and built-in models that follow the weights."""

import numpy as np

from harness.files import read_safetensors, write_safetensors
from harness.runs import assert_same_run
from harness.toy import TOY, write_toy

RESNET = {"layers": dict.fromkeys(TOY["layers"]), "model": {"name": "resnet18"}, "train": {"micro_batch": 8}}


def test_frozen_layers_keep_their_weights_while_a_new_head_learns(hpctrain, tmp_path, device):
    config = write_toy(tmp_path)
    hpctrain.train(config, "output.dir=first", "layers.fc=linear 5")
    init = "model.init=first/model.safetensors"
    hpctrain.run(config, f"--set={init}").refused(65, "fc.weight is 5x16 where the model needs 3x16", "model.init_skip")
    tuning = (init, "model.init_skip=fc", "model.freeze=conv,norm")
    assert "51 parameters to train, and 44 frozen" in hpctrain.train(config, *tuning, ranks=3, device=device).stdout
    hpctrain.train(config, *tuning, "output.dir=one-step", "train.max_steps=1")
    before, early, after = (read_safetensors(tmp_path / name) for name in ("first", "one-step", "out"))
    assert {name for name in before if np.array_equal(before[name], after[name])} == before.keys() - {
        "fc.weight",
        "fc.bias",
    }
    assert np.abs(after["fc.weight"] - early["fc.weight"]).max() > 0.01


def test_a_frozen_batch_norm_may_have_single_values(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"layers": {"last": "batchnorm"}, "train": {"micro_batch": 1, "max_steps": 1}})
    hpctrain.run("check", config).refused(78, "'last'", "single values")
    hpctrain.run("check", config, "--set=model.freeze=last").succeeded()


def test_a_built_in_model_takes_its_options_from_the_weights_and_resumes_without_them(hpctrain, tmp_path):
    config = write_toy(tmp_path, RESNET)
    hpctrain.train(config, "output.dir=first", "model.width=2", "model.stem=7x7", "model.outputs=7", "train.epochs=1")
    init = write_safetensors(tmp_path / "init.safetensors", read_safetensors(tmp_path / "first"))
    hpctrain.run(config, f"--set=model.init={init}", ranks=2).refused(65, "fc.bias", "model.outputs = 7")

    tuning = (f"model.init={init}", "model.init_skip=fc")
    hpctrain.train(config, *tuning, "train.max_steps=3", ranks=2)
    resolved = tmp_path / "out/config.resolved.ini"
    assert {"outputs = 3", "width = 2", "stem = 7x7"} <= set(resolved.read_text().splitlines())
    hpctrain.train(resolved, "output.dir=unbroken", "train.max_steps=", ranks=2)
    init.unlink()
    hpctrain.train(config, *tuning, ranks=2)
    assert_same_run(tmp_path / "out", tmp_path / "unbroken")
