"""What a run stores, and what it makes of a folder that is damaged, changed, shared or full.

checkpoint_v1/ holds a checkpoint of format version 1: config.ini stopped by train.max_steps=7. Its expected files are
those of an unbroken run. Every release must resume it, so it is never made again.
"""

import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, read_safetensors, write_shards
from harness.runs import checkpoint_steps, snapshot
from harness.toy import assert_same_model, toy_samples, write_toy

VERSION_1 = Path(__file__).parent / "checkpoint_v1"
ENDLESS = {"train": {"epochs": 1_000_000}, "output": {"checkpoint_every": "0.2s", "log_every": "1h"}}


@pytest.fixture
def stopped(tmp_path: Path) -> Path:
    """The configuration of a copy of the stored run, which has done 7 of its 10 steps."""
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    return tmp_path / "config.ini"


@pytest.fixture
def small_disk(tmp_path: Path) -> Iterator[Path]:
    """A file system of 256 KiB, mounted only in the namespace of a helper process and reached through that."""
    if not shutil.which("unshare"):
        pytest.skip("needs unshare")
    mount = tmp_path / "disk"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=256k tmpfs "$0" && echo mounted && read -r end'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as keeper:
        if (answer := keeper.stdout.readline()) != b"mounted\n":
            pytest.skip(f"cannot mount a private tmpfs: {answer.decode().strip()}")
        yield Path(f"/proc/{keeper.pid}/root{mount}")


def checkpoints(out: Path) -> list[Path]:
    return sorted(out.glob("checkpoints/step-*.h5"))


def flip_a_bit(path: Path) -> None:
    data = bytearray(path.read_bytes())
    data[600] ^= 1  # in HDF5's own metadata
    path.write_bytes(data)


def test_version_1_resumes_to_the_stored_result(hpctrain, stopped, tmp_path, device):
    hpctrain.train(stopped, device=device)
    assert_same_model(tmp_path / "out", VERSION_1 / "expected.safetensors")
    found, expected = read_metrics(tmp_path / "out", "step"), read_metrics(VERSION_1 / "expected.jsonl", "step")
    assert [record["step"] for record in found] == [8, 9, 10]
    for key in ("loss", "lr"):
        assert [record[key] for record in found] == pytest.approx([record[key] for record in expected[7:]], rel=1e-4)


def test_h5py_reads_what_is_written_today(hpctrain, stopped, tmp_path):
    hpctrain.train(stopped)
    model = read_safetensors(tmp_path / "out")
    path = checkpoints(tmp_path / "out")[-1]
    header = f"hpctrain checkpoint\nformat 1\nstep 10\nbytes {path.stat().st_size}\nxxh3 "
    assert path.read_bytes().startswith(header.encode())
    with h5py.File(path) as file, h5py.File(checkpoints(VERSION_1 / "out")[0]) as first:
        assert [file.attrs[name] for name in ("format_version", "step", "validated_step")] == [1, 10, 10]
        assert file.attrs["settings"] == (tmp_path / "out/config.resolved.ini").read_text()
        assert file.attrs["train_fingerprint"].startswith("75 samples")
        assert set(file.attrs) == {*first.attrs, "train_hashes", "validation_hashes"}
        assert set(file["model"]) == set(model)
        for name, tensor in model.items():
            np.testing.assert_array_equal(file["model"][name], tensor, strict=True)
        trained = {name: tensor.shape for name, tensor in model.items() if "running" not in name}
        for group in ("first_moments", "second_moments"):
            assert {name: tensor.shape for name, tensor in file[group].items()} == trained


def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(hpctrain, stopped, tmp_path):
    out = tmp_path / "out"
    hpctrain.train(stopped, "train.max_steps=9")
    flip_a_bit(checkpoints(out)[-1])
    (warning,) = [text for text in hpctrain.train(stopped).messages("warning") if "damaged" in text]
    assert "step-00000009.h5" in warning
    assert "step-00000007.h5" in warning
    assert_same_model(out, VERSION_1 / "expected.safetensors")
    assert [record["step"] for record in read_metrics(out, "step")] == [8, 9, 10]
    assert checkpoint_steps(out) == [7, 10]


def test_with_no_whole_checkpoint_only_fresh_starts_again(hpctrain, stopped, tmp_path):
    out = tmp_path / "out"
    (only,) = checkpoints(out)
    only.with_name("step-00000009.h5").write_bytes(only.read_bytes()[:100])
    flip_a_bit(only)
    before = snapshot(out)
    hpctrain.run(stopped, ranks=2).refused(65, "step-00000007.h5", "step-00000009.h5", "--fresh")
    assert snapshot(out) == before
    hpctrain.run(stopped, "--fresh").succeeded()
    assert_same_model(out, VERSION_1 / "expected.safetensors")
    assert len(checkpoints(out / "earlier-1")) == 2


def test_changes_that_shape_the_result_are_refused_by_name(hpctrain, stopped, tmp_path):
    before = snapshot(tmp_path / "out")
    result = hpctrain.run(stopped, "--set=optimizer.lr=0.5", "--set=train.batch=8", "--set=layers.act=tanh")
    result.refused(78, "optimizer.lr was 0.02 and is now 0.5", "train.batch", "layers.act", "--fresh", "model.init")
    assert snapshot(tmp_path / "out") == before


def test_length_validation_runtime_and_output_may_change(hpctrain, stopped, tmp_path):
    write_shards(tmp_path / "other", *toy_samples(9, 5))
    changes = ["train.epochs=3", "train.max_steps=15", "train.patience=9", "data.validation=other-0.h5"]
    changes += ["runtime.threads=1", "output.keep=1", "train.precision=auto", "layers.fc=linear    3"]
    result = hpctrain.train(stopped, *changes)
    assert [text for text in result.messages("warning") if "train.epochs was 2 and is now 3" in text]
    assert [record["step"] for record in read_metrics(tmp_path / "out", "step")] == list(range(8, 16))
    assert [record["samples"] for record in read_metrics(tmp_path / "out", "validation")] == [9, 9]
    assert checkpoint_steps(tmp_path / "out") == [15]


def test_resume_identifies_data_by_its_samples_and_not_by_its_files(hpctrain, stopped, tmp_path):
    with h5py.File(tmp_path / "train-0.h5") as file:
        x, y = file["x"][...], file["y"][...]
    (tmp_path / "train-0.h5").unlink()
    edited = x.copy()
    edited[50, 3, 3] ^= 1
    write_shards(tmp_path / "edited", edited, y)
    hpctrain.run(stopped, "--set=data.train=edited-0.h5").refused(78, "data.train", "--fresh")
    write_shards(tmp_path / "moved", x.astype("f4"), y.astype("u1"), counts=(30, 45))
    hpctrain.run(stopped, "--set=data.train=moved-1.h5,moved-0.h5").refused(78, "data.train")
    hpctrain.train(stopped, "data.train=moved-*.h5", ranks=2)
    assert_same_model(tmp_path / "out", VERSION_1 / "expected.safetensors")


def test_a_second_job_is_refused_even_with_fresh_and_the_first_goes_on(hpctrain, tmp_path):
    config, out = write_toy(tmp_path, ENDLESS, {"runtime": {"threads": 1}}), tmp_path / "out"
    first = hpctrain.start(config)
    first.wait_until(lambda: checkpoints(out))
    first.process.send_signal(signal.SIGSTOP)
    hpctrain.run(config, "--fresh").refused(74, "another job holds", f"process {first.process.pid} on ")
    first.process.send_signal(signal.SIGCONT)
    first.process.send_signal(signal.SIGUSR1)
    assert first.wait().code == 75
    assert not list(out.glob("earlier-*"))
    assert not list(out.glob(".lease*"))


def test_a_killed_job_is_taken_over_without_a_wait(hpctrain, tmp_path):
    config, out = write_toy(tmp_path, ENDLESS), tmp_path / "out"
    first = hpctrain.start(config)
    first.wait_until(lambda: checkpoints(out))
    first.process.kill()
    first.wait()
    step = checkpoint_steps(out)[-1]
    result = hpctrain.train(config, f"train.max_steps={step + 1}")
    assert f"took over the output folder from process {first.process.pid}" in result.stdout
    assert "go stale" not in result.stdout
    assert checkpoint_steps(out)[-1] == step + 1
    assert not [*out.glob(".lease*"), *out.glob("checkpoints/.*")]


def test_a_full_disk_gives_74_and_leaves_the_checkpoints_whole(hpctrain, tmp_path, small_disk):
    saving = {"dir": small_disk / "out", "checkpoint_every": 1, "keep": 100, "log_every": 100}
    config = write_toy(tmp_path, {"data": {"validation": None}, "train": {"epochs": 6}, "output": saving})
    hpctrain.run(config).refused(74, "checkpoints/step-", "No space left on device")
    assert not list(small_disk.rglob(".*"))
    saved = checkpoint_steps(small_disk / "out")

    shutil.copytree(small_disk / "out", tmp_path / "roomy")
    result = hpctrain.train(config, "output.dir=roomy", "output.checkpoint_every=1h")
    assert f"resuming after step {saved[-1]} " in result.stdout
    hpctrain.train(config, "output.dir=unbroken", "output.checkpoint_every=1h")
    assert (tmp_path / "roomy/model.safetensors").read_bytes() == (tmp_path / "unbroken/model.safetensors").read_bytes()
