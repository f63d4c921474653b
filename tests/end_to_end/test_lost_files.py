"""No command replaces a file that it did not make, and no best model is lost."""

import shutil

import h5py
import numpy as np

from harness.files import read_metrics, write_hdf5
from harness.runs import approx_record, checkpoint_steps, snapshot
from harness.toy import toy_samples, write_toy

IMPROVING = {"train": {"epochs": 1_000_000}, "optimizer": {"lr": 0.002}, "runtime": {"threads": 1}}


def test_predict_replaces_only_earlier_predictions(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    hpctrain.predict(config, "validation-0.h5")
    shutil.copy(tmp_path / "predicted.h5", tmp_path / "annotated.h5")
    with h5py.File(tmp_path / "annotated.h5", "r+") as file:
        file["my analysis"] = 1
    write_hdf5(tmp_path / "anothers.h5", predictions=np.zeros((3, 3), "f4"))
    (tmp_path / "notes.txt").write_text("notes")
    (tmp_path / "link.h5").symlink_to("train-0.h5")
    before = snapshot(tmp_path)
    for name in ("annotated.h5", "anothers.h5", "notes.txt", "link.h5", "out/checkpoints/step-00000010.h5"):
        hpctrain.run("predict", config, f"--output={name}", "--input=validation-0.h5").refused(64, name, "replace")
    assert snapshot(tmp_path) == before
    assert len(hpctrain.predict(config, "train-0.h5")) == 40


def test_predictions_that_are_an_input_through_a_link_are_not_replaced(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    write_hdf5(tmp_path / "earlier.h5", {"axes": "NCHW"}, predictions=toy_samples(5, 0)[0][:, None].astype("f4"))
    write_hdf5(tmp_path / "view.h5", y=1, x=h5py.ExternalLink("earlier.h5", "predictions"))
    hpctrain.run("predict", config, "--output=earlier.h5", "--input=view.h5").refused(64, "some of the inputs")


def test_a_users_own_files_in_the_folder_survive(hpctrain, tmp_path):
    config, out = write_toy(tmp_path), tmp_path / "out"
    hpctrain.train(config, "train.max_steps=3")
    own = {
        "report.html": "<title>My results</title>",
        ".model.safetensors.mine.tmp": "a",
        "checkpoints/.notes.tmp": "b",
    }
    for name, text in own.items():
        (out / name).write_text(text)
    assert [text for text in hpctrain.train(config).messages("warning") if "report.html" in text]
    hpctrain.run("report", out).refused(74, "report.html", "would be replaced")
    assert {name: (out / name).read_text() for name in own} == own


def assert_best_is_the_logs(hpctrain, config):
    best = min(read_metrics(config.parent / "out", "validation"), key=lambda record: record["loss"])
    assert hpctrain.evaluate(config, "--weights=best") == approx_record(best, rel=1e-5)
    return best["loss"]


def test_the_best_file_is_rolled_back_with_the_log_after_a_kill_and_the_better_one_is_kept(hpctrain, tmp_path, device):
    config, out = write_toy(tmp_path, IMPROVING), tmp_path / "out"
    hpctrain.train(config, "train.max_steps=12", device=device)
    job = hpctrain.start(config, device=device)
    job.wait_until(lambda: "validation after epoch 8" in job.stdout)
    job.process.kill()
    job.wait()
    hpctrain.train(config, "train.max_steps=13", device=device)
    named = assert_best_is_the_logs(hpctrain, config)
    assert hpctrain.evaluate(config, "--weights", out / "earlier-2/best.safetensors")["loss"] < named


def test_a_best_that_the_log_names_is_on_storage_already(hpctrain, tmp_path):
    config = write_toy(tmp_path, IMPROVING)
    job = hpctrain.start(config)
    job.wait_until(lambda: "validation after" in job.stdout)
    job.process.kill()
    job.wait()
    logged = min(record["loss"] for record in read_metrics(tmp_path / "out", "validation"))
    assert hpctrain.evaluate(config, "--weights=best")["loss"] <= logged * (1 + 1e-5)


def test_the_best_file_follows_a_fall_back_to_an_older_checkpoint(hpctrain, tmp_path):
    config, out = write_toy(tmp_path, IMPROVING, {"output": {"checkpoint_every": 12}}), tmp_path / "out"
    hpctrain.train(config, "train.max_steps=48")
    assert checkpoint_steps(out) == [36, 48]
    assert [path.name for path in out.glob("checkpoints/*.safetensors")] == ["kept-best-00000035.safetensors"]
    (out / "checkpoints/step-00000048.h5").write_bytes(b"lost")
    hpctrain.train(config, "train.max_steps=37")
    assert_best_is_the_logs(hpctrain, config)
