"""Data that is edited during a run, or between its attempts."""

import os
import shutil
import signal

import h5py
import numpy as np
import pytest

from harness.files import read_metrics, write_config, write_hdf5, write_shards
from harness.runs import assert_same_run, checkpoint_steps, history, last_logged_step, tensor_bytes
from harness.toy import toy_samples, write_toy

ENDLESS = {"train": {"epochs": 1_000_000}, "runtime": {"threads": 1}}


def edit(path, dataset, index, value):
    with h5py.File(path, "r+") as file:
        file[dataset][index] = value


def start_training(hpctrain, config, **options):
    job = hpctrain.start(config, **options)
    job.wait_until(lambda: last_logged_step(config.parent / "out") > 7)
    return job


def assert_resumes_like_an_unbroken_run(hpctrain, config, **options):
    out = config.parent / "out"
    saved = checkpoint_steps(out)[-1]
    assert saved == read_metrics(out, "step")[-1]["step"]
    for folder in ("out", "unbroken"):
        hpctrain.train(config, f"train.max_steps={saved + 6}", f"output.dir={folder}", **options)
    assert_same_run(out, config.parent / "unbroken")


@pytest.mark.parametrize("name", ["train-2.h5", "validation-0.h5"])
def test_an_edit_stops_the_run_and_its_steps_are_kept(hpctrain, tmp_path, name, device):
    config = write_toy(tmp_path, ENDLESS)
    before = (tmp_path / name).read_bytes()
    job = start_training(hpctrain, config, ranks=2, device=device)
    # On a busy machine the watch may lag a few steps behind, so the edit is to a part that holds no samples.
    with h5py.File(tmp_path / name, "r+") as file:
        file.attrs["note"] = "edited"
    job.wait().refused(65, name, "changed after the job started")
    (tmp_path / name).write_bytes(before)
    assert_resumes_like_an_unbroken_run(hpctrain, config, ranks=2, device=device)


def test_an_edit_to_the_source_of_a_virtual_dataset_stops_the_run(hpctrain, tmp_path):
    config = write_toy(tmp_path, ENDLESS, {"data": {"train": "view.h5"}})
    with h5py.File(tmp_path / "view.h5", "w") as file, h5py.File(tmp_path / "train-0.h5") as source:
        for name in "xy":
            layout = h5py.VirtualLayout(source[name].shape, source[name].dtype)
            layout[:] = h5py.VirtualSource(source[name])
            file.create_virtual_dataset(name, layout)
    job = start_training(hpctrain, config)
    edit(tmp_path / "train-0.h5", "x", (0, 0, 0), 255)
    job.wait().refused(65, "train-0.h5", "changed")


def test_a_chmod_or_a_move_is_no_edit(hpctrain, tmp_path):
    job = start_training(hpctrain, write_toy(tmp_path, ENDLESS))
    (tmp_path / "train-0.h5").chmod(0o444)
    (tmp_path / "train-2.h5").rename(tmp_path / "elsewhere.h5")
    seen = last_logged_step(tmp_path / "out")
    job.wait_until(lambda: last_logged_step(tmp_path / "out") > seen + 200)
    job.process.send_signal(signal.SIGUSR1)
    assert job.wait().code == 75


def test_an_edit_whose_time_was_put_back_gives_no_model(hpctrain, tmp_path):
    config = write_toy(tmp_path, ENDLESS, {"train": {"max_steps": 4000}, "data": {"validation": None}})
    job = start_training(hpctrain, config)
    job.process.send_signal(signal.SIGSTOP)
    before = (tmp_path / "train-0.h5").stat()
    edit(tmp_path / "train-0.h5", "x", (0, 0, 0), 255)
    os.utime(tmp_path / "train-0.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    job.process.send_signal(signal.SIGCONT)
    job.wait().refused(65, "train-0.h5", "changed")
    assert not (tmp_path / "out/model.safetensors").exists()


def edit_while_paused(job, path, keep_time=True):
    """Change every sample of the file, and let the job go on."""
    job.process.send_signal(signal.SIGSTOP)
    before = path.stat()
    edit(path, "x", (slice(None), 0, 0), 255)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    job.process.send_signal(signal.SIGCONT)


def is_hashed(out):
    """Whether a checkpoint has been saved with the hashes of all training data."""
    try:
        with h5py.File(max(out.glob("checkpoints/*.h5"))) as file:
            return all(len(line.split()) > 3 for line in file.attrs["train_hashes"].splitlines())
    except (OSError, ValueError):
        return False


@pytest.mark.parametrize("ending", ["last step", "signal", "new time"])
def test_steps_that_may_have_used_an_edit_are_never_resumed(hpctrain, tmp_path, ending):
    length = {"max_steps": 4000 if ending == "last step" else None}
    changes = {"train": length, "data": {"validation": None}, "output": {"checkpoint_every": 100}}
    config, out, shard = write_toy(tmp_path, ENDLESS, changes), tmp_path / "out", tmp_path / "train-0.h5"
    before = shard.read_bytes()
    job = start_training(hpctrain, config)
    job.wait_until(lambda: is_hashed(out))
    edit_while_paused(job, shard, keep_time=ending != "new time")
    if ending == "signal":
        seen = last_logged_step(out)
        job.wait_until(lambda: last_logged_step(out) > seen + 300)
        job.process.send_signal(signal.SIGUSR1)
        assert job.wait().code == 75
        saved = checkpoint_steps(out)
        hpctrain.run("check", config).refused(78, "train-0.h5")
        assert checkpoint_steps(out) == saved
        hpctrain.run(config).refused(78, "train-0.h5")
    else:
        job.wait().refused(65, "train-0.h5", "changed")

    shard.write_bytes(before)
    up_to_here = f"train.max_steps={last_logged_step(out) + 1}"
    resumed = hpctrain.train(config, up_to_here)
    hpctrain.train(config, up_to_here, "output.dir=unbroken")
    assert history(out) == history(tmp_path / "unbroken")
    assert tensor_bytes(out / "model.safetensors") == tensor_bytes(tmp_path / "unbroken/model.safetensors")
    assert "resuming after step" in resumed.stdout
    assert len(checkpoint_steps(out)) == 2


def test_a_run_with_no_checkpoint_from_before_an_edit_starts_again(hpctrain, tmp_path):
    config = write_toy(tmp_path, ENDLESS, {"data": {"validation": None}})
    out, before = tmp_path / "out", (tmp_path / "train-0.h5").read_bytes()
    hpctrain.train(config, "train.max_steps=1")
    job = start_training(hpctrain, config, ranks=2)
    (out / "checkpoints/step-00000001.h5").unlink()
    edit(tmp_path / "train-0.h5", "x", (0, 0, 0), 255)
    job.wait().refused(65, "train-0.h5", "changed", "from step 0")
    assert checkpoint_steps(out) == []
    (tmp_path / "train-0.h5").write_bytes(before)
    assert "training from step 0" in hpctrain.train(config, "train.max_steps=2").stdout
    assert list(out.glob("earlier-*/checkpoints/*.h5.suspect"))


def test_a_chmod_costs_no_steps_even_if_the_data_is_edited_after_the_job(hpctrain, tmp_path):
    config, out, shard = write_toy(tmp_path, ENDLESS), tmp_path / "out", tmp_path / "train-0.h5"
    before = shard.read_bytes()
    job = start_training(hpctrain, config)
    shard.chmod(0o640)
    job.process.send_signal(signal.SIGUSR1)
    assert job.wait().code == 75
    edit(shard, "x", (0, 0, 0), 255)
    hpctrain.run(config).refused(78, "data.train")
    shard.write_bytes(before)
    assert_resumes_like_an_unbroken_run(hpctrain, config)
    assert not list(out.glob("checkpoints/*.suspect"))


def test_a_bad_sample_costs_no_steps_and_may_be_mended(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, {"data": {"shuffle": "none"}, "train": {"epochs": 3}})
    x, y = toy_samples(75, 0)
    x = x.astype("f4")
    x[70, 0, 0] = np.nan
    write_shards(tmp_path / "train", x, y, counts=(40, 0, 35))
    hpctrain.run("check", config, ranks=2, device=device).refused(65, "train-2.h5", "row 30", "NaN")
    hpctrain.run(config, ranks=2, device=device).refused(65, "train-2.h5", "row 30", "NaN")
    assert checkpoint_steps(tmp_path / "out") == [4]
    edit(tmp_path / "train-2.h5", "x", (30, 0, 0), 1)
    edit(tmp_path / "train-2.h5", "x", (29, 0, 0), x[69, 0, 0] + 1)
    hpctrain.run(config, device=device).refused(78, "data.train", "train-2.h5")
    edit(tmp_path / "train-2.h5", "x", (29, 0, 0), x[69, 0, 0])
    assert_resumes_like_an_unbroken_run(hpctrain, config, ranks=2, device=device)


@pytest.fixture
def large(tmp_path):
    """Over 2^26 values, of which the fingerprint samples a few."""
    x = np.random.default_rng(0).integers(0, 256, (4200, 1 << 14), np.uint8)
    write_shards(tmp_path / "large", x, np.arange(len(x)) % 2, counts=(4000, 200))
    write_hdf5(tmp_path / "small.h5", x=x[:4] ^ 1, y=np.arange(4) % 2)
    sections = {
        "data": {"train": "large-*.h5", "validation": "small.h5", "scale": 1e-4},
        "layers": {"fc": "linear 2"},
        "train": {"batch": 4, "max_steps": 2, "epochs": 9},
        "output": {"dir": "out"},
    }
    return write_config(tmp_path / "config.ini", sections), x


def test_large_data_is_checked_whole_where_its_files_have_changed(hpctrain, tmp_path, large):
    config, x = large
    hpctrain.train(config, ranks=2)
    assert "checking" not in hpctrain.train(config, "train.max_steps=3").stdout
    before = (tmp_path / "large-1.h5").stat()
    edit(tmp_path / "large-1.h5", "x", (9, 5), x[4009, 5] ^ 1)
    os.utime(tmp_path / "large-1.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    result = hpctrain.run(config, "--set=train.max_steps=4")
    result.refused(78, "data.train", "large-1.h5")
    assert "checking all samples of 1 file" in result.stdout

    write_shards(tmp_path / "other", x, np.arange(len(x)) % 2, counts=(100, 4100))
    result = hpctrain.train(config, "train.max_steps=4", "data.train=other-*.h5", ranks=3)
    assert "checking all samples of 2 files" in result.stdout
    assert not [text for text in result.messages("warning") if "hash" in text]
    edit(tmp_path / "other-1.h5", "x", (3909, 5), x[4009, 5] ^ 1)
    hpctrain.run(config, "--set=train.max_steps=5", "--set=data.train=other-*.h5").refused(78, "other-1.h5")


def test_an_edit_to_large_validation_data_restarts_the_search_for_the_best(hpctrain, tmp_path, large):
    config, x = large
    swapped = ["data.train=small.h5", "data.validation=large-*.h5", "train.batch=64"]
    hpctrain.train(config, *swapped, "train.max_steps=1")
    edit(tmp_path / "large-1.h5", "x", (9, 5), x[4009, 5] ^ 1)
    assert "the validation data has changed" in hpctrain.train(config, *swapped).stdout


def test_a_later_trial_of_a_sweep_must_have_the_data_of_an_earlier_one(hpctrain, tmp_path, large):
    config, x = large
    sweep = ["sweep.data.scale=uniform(1e-5, 1e-4)", "train.max_steps=", "train.epochs=4", "optimizer.lr=1e-3"]
    sweep.append("runtime.threads=1")  # which leaves the hashing a core
    hpctrain.train(config, *sweep, "sweep.trials=1")
    with h5py.File(next(tmp_path.glob("out/trial-000/checkpoints/*.h5"))) as file:
        if any(len(line.split()) < 4 for line in file.attrs["train_hashes"].splitlines()):
            pytest.skip("the trial ended before its data had been hashed")
    edit(tmp_path / "large-1.h5", "x", (9, 5), x[4009, 5] ^ 1)
    hpctrain.run(config, *(f"--set={setting}" for setting in sweep), "--set=sweep.trials=2").refused(78, "trial 0")


def test_a_file_without_a_hash_is_sampled_and_the_log_says_so(hpctrain, tmp_path, large):
    config, _ = large
    job = hpctrain.start(config, "--set=train.max_steps=", "--set=output.checkpoint_every=1", "--set=output.keep=9999")
    first = tmp_path / "out/checkpoints/step-00000001.h5"
    job.wait_until(first.exists)
    job.end()
    (tmp_path / "again/checkpoints").mkdir(parents=True)
    shutil.copy(first, tmp_path / "again/checkpoints")
    with h5py.File(first) as file:
        if len(file.attrs["train_hashes"].splitlines()[0].split()) > 3:
            pytest.skip("the hash was finished before the first step was")
    os.utime(tmp_path / "large-0.h5")
    (warning,) = [text for text in hpctrain.train(config, "output.dir=again").messages("warning") if "hash" in text]
    assert "large-0.h5" in warning
    assert "only a sample" in warning
