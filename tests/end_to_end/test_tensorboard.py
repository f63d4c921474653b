"""The event files in tensorboard/, as TensorBoard's own reader sees them."""

import shutil

import numpy as np
import pytest

from harness.files import read_metrics, write_hdf5
from harness.optional import need_module, unavailable
from harness.runs import assert_same_run, last_logged_step
from harness.toy import write_toy

need_module("tensorboard")

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # noqa: E402


@pytest.fixture(autouse=True)
def event_files(hpctrain):
    if "tensorboard" not in (hpctrain.build / "tests/end_to_end/parts.txt").read_text():
        unavailable("this build left out TensorBoard's event files")


def numbers_in(field, tag):
    if isinstance(field, dict | list):
        for key, member in field.items() if isinstance(field, dict) else enumerate(field):
            yield from numbers_in(member, f"{tag}/{key}")
    elif not isinstance(field, str):
        yield tag, np.nan if field is None else field


def logged(folder):
    """The first value at each step, by tag."""
    series = {}
    for record in read_metrics(folder):
        event, step = record.pop("event"), record.pop("step")
        group = f"gpu/{record.pop('rank')}" if event == "gpu" else {"step": "train"}.get(event, event)
        for tag, value in numbers_in(record, group):
            series.setdefault(tag, {}).setdefault(step, np.float32(value))
    return {tag: list(values.items()) for tag, values in series.items()}


def reader_of(folder):
    """This one does not purge, which would hide a step that is there twice."""
    return EventAccumulator(str(folder / "tensorboard"), {"scalars": 0}, purge_orphaned_data=False).Reload()


def assert_shows_metrics(folder, reader=None):
    reader = reader or reader_of(folder)
    shown = {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}
    np.testing.assert_equal(shown, logged(folder))
    return shown


def test_events_have_each_number_of_the_metrics(hpctrain, tmp_path, device):
    hpctrain.train(write_toy(tmp_path), device=device, ranks=2)
    shown = assert_shows_metrics(tmp_path / "out")
    assert [step for step, _ in shown["train/loss"]] == list(range(1, 11))
    assert [step for step, _ in shown["validation/baseline/accuracy"]] == [5, 10]
    assert ("gpu/1/memory_used" in shown) == (device == "cuda")


def test_lists_and_heads_become_tags_of_their_own(hpctrain, tmp_path):
    random = np.random.default_rng(0)
    for name in ("train-0", "validation-0"):
        x, y = random.normal(size=(8, 2, 6, 6)), random.integers(0, 2, (8, 6, 6))
        write_hdf5(tmp_path / f"fields/{name}.h5", x=x, y=y, energy=random.normal(size=(8, 2)))
    layers = {"pool": None, "energy": "linear 2", "fc": None, "mask": "conv 3 kernel=1 from=input"}
    data = {"train": "fields/train-0.h5", "validation": "fields/validation-0.h5", "input_axes": "NCHW"}
    head = {"target": "energy", "loss": "mse"}
    hpctrain.train(write_toy(tmp_path, {"data": data, "data.energy": head, "layers": layers}))
    shown = assert_shows_metrics(tmp_path / "out")
    assert {"validation/dice_by_class/1", "validation/heads/energy/baseline/rmse_by_channel/1"} < set(shown)
    assert np.isnan(shown["validation/baseline/dice_by_class/2"][0][1])


def test_a_resume_takes_back_the_steps_after_the_checkpoint_and_keeps_the_times_before(hpctrain, tmp_path):
    config, out = write_toy(tmp_path), tmp_path / "out"
    hpctrain.train(config, "train.max_steps=7")
    times = [event.wall_time for event in reader_of(out).Scalars("train/loss")]
    job = hpctrain.start(config, "--set=train.epochs=1000000")
    job.wait_until(lambda: last_logged_step(out) > 30)
    job.process.kill()
    job.wait()
    running = EventAccumulator(str(out / "tensorboard"), {"scalars": 0}).Reload()
    assert len(running.Scalars("train/loss")) >= 30

    hpctrain.train(config)
    assert [step for step, _ in assert_shows_metrics(out)["train/loss"]] == list(range(1, 11))
    assert [event.wall_time for event in reader_of(out).Scalars("train/loss")][:7] == times
    assert_shows_metrics(out, running.Reload())


def test_fresh_sets_the_earlier_events_aside_with_their_metrics(hpctrain, tmp_path):
    config = write_toy(tmp_path)
    hpctrain.train(config)
    hpctrain.run(config, "--fresh", "--set=train.epochs=1", "--set=train.seed=5").succeeded()
    assert len(assert_shows_metrics(tmp_path / "out")["train/loss"]) == 5
    assert len(assert_shows_metrics(tmp_path / "out/earlier-1")["train/loss"]) == 10


def test_each_trial_of_a_sweep_has_its_own_events(hpctrain, tmp_path):
    sweep = {"train": {"epochs": 3}, "sweep": {"optimizer.lr": "0.001 | 0.01 | 0.05", "halving": 3}}
    hpctrain.train(write_toy(tmp_path, sweep), ranks=2)
    steps = [len(assert_shows_metrics(trial)["train/loss"]) for trial in (tmp_path / "out").glob("trial-*")]
    assert sorted(steps) == [5, 5, 15]


def test_lost_damaged_or_unwritable_events_cost_no_work(hpctrain, tmp_path):
    config, out = write_toy(tmp_path), tmp_path / "out"
    events = out / "tensorboard"
    hpctrain.train(config, "output.dir=unbroken")
    hpctrain.train(config, "train.max_steps=2")

    (file,) = events.iterdir()
    file.write_bytes(file.read_bytes()[:-9] + bytes(100))
    (events / "notes.txt").write_text("mine")
    assert not hpctrain.train(config, "train.max_steps=4").messages("warning")
    assert len(assert_shows_metrics(out)["train/loss"]) == 4
    assert (events / "notes.txt").read_text() == "mine"

    shutil.rmtree(events)
    events.write_text("not a folder")
    (warning,) = hpctrain.train(config, "train.max_steps=7").messages("warning")
    assert "cannot write TensorBoard's events in" in warning

    events.unlink()
    hpctrain.train(config)
    assert_same_run(out, tmp_path / "unbroken")
    assert len(assert_shows_metrics(out)["train/loss"]) == 10
