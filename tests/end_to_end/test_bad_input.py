"""Bad input gets one message and its exit code, on any number of ranks."""

import shutil

import numpy as np
import pytest

from harness.files import write_safetensors, write_shards
from harness.program import ROOT
from harness.runs import history, snapshot
from harness.toy import toy_samples, write_toy

BAD_SETTINGS = {
    "misspelt key": ("optimizer.momentun=0.9", 78, "momentun", "momentum"),
    "decimal comma": ("optimizer.lr=0,01", 78, "lr", "0.01"),
    "empty glob": ("data.train=nothing-*.h5", 65, "nothing-*.h5"),
    "layer too large": ("layers.conv=conv 4 kernel=7", 78, "'conv'", "1x7x7", "1x6x6"),
    "label out of range": ("layers.fc=linear 2", 65, "train-0.h5", "row"),
    "folder under a file": ("output.dir=config.ini/out", 74, "config.ini"),
    "folder that cannot be made": ("output.dir=/proc/hpctrain/out", 74, "/proc/hpctrain/out"),
    "missing weights": ("model.init=absent.safetensors", 65, "absent.safetensors"),
    "no GPU": ("runtime.device=cuda", 69),
    "malformed override": ("lr", 64, "lr"),
}


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("name", BAD_SETTINGS)
def test_a_bad_setting_is_refused_before_anything_is_written(hpctrain, tmp_path, name, ranks):
    setting, code, *words = BAD_SETTINGS[name]
    hpctrain.run(write_toy(tmp_path), "--set", setting, ranks=ranks, device="cpu").refused(code, *words)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("arguments", [(), ("--frish", "config.ini"), ("a.ini", "b.ini"), ("pack",)])
def test_a_wrong_command_line_is_refused(hpctrain, arguments, ranks):
    hpctrain.run(*arguments, ranks=ranks).refused(64, "--help")


def test_help_and_version_are_printed_once(hpctrain):
    assert hpctrain.run("--version", ranks=2).succeeded().stdout.count("hpctrain ") == 1
    assert "label_smoothing" in hpctrain.run("--help").succeeded().stdout


def test_a_finished_run_is_not_overwritten(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    before = snapshot(tmp_path / "out")
    hpctrain.run(config, "--set=optimizer.lr=0.2", ranks=2).refused(78, "optimizer.lr", "--fresh")
    assert snapshot(tmp_path / "out") == before


def test_missing_demo_data_names_the_command_that_makes_it(hpctrain, tmp_path):
    hpctrain.run(shutil.copy(ROOT / "config.ini", tmp_path), ranks=2).refused(65, "scripts/demo.sh")


def test_weights_of_another_model_are_refused(hpctrain, tmp_path):
    write_safetensors(tmp_path / "other.safetensors", {"fc.weight": np.zeros((5, 16))})
    result = hpctrain.run(write_toy(tmp_path), "--set=model.init=other.safetensors", ranks=2)
    result.refused(65, "other.safetensors", "5x16", "3x16", "conv.weight is missing")


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize(("split", "count", "row", "steps"), [("train", 75, 45, 2), ("validation", 21, 19, 5)])
def test_bad_data_met_by_one_rank_stops_all_at_that_step(hpctrain, tmp_path, device, ranks, split, count, row, steps):
    config = write_toy(tmp_path, {"data": {"shuffle": "none", split: "bad-*.h5"}})
    x, y = toy_samples(count, 0)
    x = x.astype(np.float32)
    x[row, 1, 2] = np.nan
    write_shards(tmp_path / "bad", x, y)
    hpctrain.run(config, ranks=ranks, device=device).refused(65, "bad-0.h5", f"row {row}")
    assert len(history(tmp_path / "out")) == steps
    assert not (tmp_path / "out/model.safetensors").exists()


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_diverged_run_says_so_and_leaves_no_model(hpctrain, tmp_path, device, ranks):
    result = hpctrain.run(write_toy(tmp_path), "--set=optimizer.lr=1e30", ranks=ranks, device=device)
    result.refused(70, "diverged at step", "optimizer.lr")
    assert not (tmp_path / "out/model.safetensors").exists()


def test_a_configuration_saved_on_windows_trains_the_same_model(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    text = config.read_text().replace("[train]", " [Train] ").replace("lr = 0.05", 'LR\t=  "0.05" ')
    (tmp_path / "saved.ini").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    hpctrain.train(tmp_path / "saved.ini", "output.dir=saved")
    assert (tmp_path / "saved/model.safetensors").read_bytes() == (tmp_path / "out/model.safetensors").read_bytes()
