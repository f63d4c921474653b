"""Sweeps that run to their end."""

import json
import re

import h5py
import pytest

from harness.files import read_metrics
from harness.runs import assert_same_run, history, snapshot, tensor_bytes
from harness.site import Rank, on_hosts, with_tmpfs
from harness.sweeps import HALVING, assert_halved, read_table, statuses, trial_folder
from harness.toy import write_toy

TWO_RATES = {"sweep": {"optimizer.lr": "0.001 | 0.05"}}
ONE_THREAD = {"runtime": {"threads": 1}}


@pytest.mark.parametrize("size", [1, 2])
def test_halving_keeps_the_best_and_a_trial_equals_its_single_run(hpctrain, tmp_path, device, size):
    config = write_toy(tmp_path, HALVING, ONE_THREAD)
    result = hpctrain.train(config, f"sweep.ranks_per_trial={size}", ranks=2 * size, device=device)
    assert not [warning for warning in result.messages("warning") if "trial" in warning]
    out = tmp_path / "out"
    assert_halved(out)

    best, *_, pruned, _, _ = read_table(out)
    assert re.search(rf"^  1 +{best['trial']} +finished +9 ", result.stdout, re.MULTILINE)
    hpctrain.train(out / "best.ini", "output.dir=again", ranks=size, device=device)
    assert_same_run(trial_folder(out, best["trial"]), tmp_path / "again")

    values = [f"{key}={pruned[key]}" for key in ("optimizer.lr", "optimizer.momentum")]
    alone = write_toy(tmp_path, {key: HALVING[key] for key in ("train", "optimizer")}, ONE_THREAD)
    hpctrain.train(alone, *values, "train.max_steps=5", "output.dir=alone", ranks=size, device=device)
    assert history(trial_folder(out, pruned["trial"])) == history(tmp_path / "alone")


def test_groups_keep_to_a_host_and_take_the_trials_in_turn(site):
    site.configure({"data": {"validation_fraction": 0.25}, "sweep": {"train.seed": "0|1|2", "ranks_per_trial": 2}})
    run = site.start(on_hosts("a", "b", "a", "b"), "--gpus 2 --exclusive")
    log = run.ran_on(0, 0, 1, 1).stdout
    seats = run.placement()
    for trial, ranks in enumerate([(0, 2), (1, 3), (0, 2)]):
        placement = json.loads((trial_folder(run.output, trial) / "placement.json").read_text())
        assert [seat["gpu_uuid"] for seat in placement] == [seats[rank]["gpu_uuid"] for rank in ranks]
        assert re.search(rf"trial {trial}: GPU utilisation and memory on {'aba'[trial]}: rank {ranks[0]} 97%", log)
    assert run.traced("communicators") == [["ncclCommDestroy"]] * 4


def test_trials_that_do_not_fit_are_recorded_and_leave_the_gpu_as_it_was(site):
    layers = {"fc": None, "first": "conv 2", "pool": "global_avgpool", "out": "linear 3"}
    site.configure(
        {"layers": layers, "data": {"validation_fraction": 0.25}, "train": {"micro_batch": 12}},
        {"sweep": {"layers.first": "conv 2 | conv 64 padding=256 | conv 2 kernel=9 | conv 2 bias=true"}},
    )
    run = site.start(2, "--memory 64M", "sweep.ranks_per_trial=2")
    log = run.ran_on(0, 1).stdout
    assert statuses(run.output) == ["finished", "unfit", "unfit", "finished"]
    assert re.search(r"trial 1: does not fit: the model needs .* free", log)
    assert "layer 'first'" in json.loads((run.output / "trial-002/trial.json").read_text())["problem"]
    assert tensor_bytes(trial_folder(run.output, 0)) == tensor_bytes(trial_folder(run.output, 3))


def test_memory_that_runs_out_on_one_rank_alone_costs_one_trial(site):
    site.configure({"data": {"validation_fraction": 0.25}, "sweep": {"train.seed": "0|1", "ranks_per_trial": 2}})
    probe = site.check(2, "--trace-calls", "sweep.train.seed=0")
    probe.gpus()
    last = probe.calls_of_start_up(1).count("cudaMalloc")
    run = site.start([Rank(), Rank(f"--fault cudaMalloc@{last}:full")])
    run.ran_on(0, 1)
    assert statuses(run.output) == ["unfit", "finished"]


def test_conflicting_values_fail_only_their_trial(hpctrain, tmp_path):
    hpctrain.train(write_toy(tmp_path, {"optimizer": {"nesterov": True}, "sweep": {"optimizer.momentum": "0 | 0.9"}}))
    assert statuses(tmp_path / "out") == ["unfit", "finished"]


def test_a_trial_that_ends_within_an_epoch_is_scored_as_evaluate_would(hpctrain, tmp_path, device):
    config = write_toy(tmp_path, TWO_RATES, {"train": {"max_steps": 7}, "sweep": {"metric": "accuracy"}})
    hpctrain.train(config, device=device)
    rows = read_table(tmp_path / "out")
    assert float(rows[0]["accuracy"]) > float(rows[1]["accuracy"])
    for row in rows:
        folder = trial_folder(tmp_path / "out", row["trial"])
        assert [record["step"] for record in read_metrics(folder, "validation")] == [5]
        weights = [] if row is rows[0] else ["--weights", folder / "model.safetensors"]
        scores = json.loads(hpctrain.run("evaluate", config, *weights, device=device).succeeded().stdout)
        assert (float(row["loss"]), float(row["accuracy"])) == pytest.approx((scores["loss"], scores["accuracy"]))


def test_predict_takes_the_best_trials_model_and_settings(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"sweep": {"layers.conv": "conv 1 | conv 8", "optimizer.lr": "0 | 0.05"}})
    predict = ["--input", "validation-0.h5", "--output"]
    hpctrain.run("predict", config, *predict, "early.h5").refused(65, "no sweep has finished")
    hpctrain.train(config)
    assert read_table(tmp_path / "out")[0]["trial"] == "3"
    hpctrain.run("predict", config, *predict, "sweep.h5").succeeded()
    hpctrain.run("predict", "out/trial-003/config.resolved.ini", *predict, "trial.h5").succeeded()
    with h5py.File(tmp_path / "sweep.h5") as ours, h5py.File(tmp_path / "trial.h5") as theirs:
        assert (ours["predictions"][:] == theirs["predictions"][:]).all()


def test_a_random_search_is_the_same_on_any_number_of_groups_and_can_grow(hpctrain, tmp_path):
    config = write_toy(tmp_path, ONE_THREAD, {"sweep": {"optimizer.lr": "loguniform(1e-4, 0.1)", "trials": 4}})
    hpctrain.train(config, "output.dir=whole", ranks=3)
    hpctrain.train(config, "sweep.trials=2")
    log = hpctrain.train(config).stdout
    assert set(re.findall(r"trial (\d): training from", log)) == {"2", "3"}
    assert read_table(tmp_path / "out") == read_table(tmp_path / "whole")


def test_a_finished_sweep_is_only_shown_again_even_from_its_resolved_file(hpctrain, tmp_path):
    hpctrain.train(write_toy(tmp_path, TWO_RATES))
    before = snapshot(tmp_path / "out")
    (tmp_path / "out/sweep.csv").unlink()
    log = hpctrain.train(tmp_path / "out/config.resolved.ini").stdout
    assert "already finished" in log
    assert "the best is trial 1, with optimizer.lr = 0.05" in log
    after = snapshot(tmp_path / "out")
    assert {path for path in before | after if before.get(path) != after.get(path)} <= {tmp_path / "out/report.html"}


def test_check_tries_each_trial_and_writes_nothing(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"sweep": {"layers.conv": "conv 4 | conv 4 kernel=9 | conv 2"}})
    result = hpctrain.run("check", config, ranks=2).succeeded()
    assert "trial 1: does not fit" in result.stdout
    assert result.stdout.count(": model: ") == 2
    assert "1 trial would not fit" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_sweep_in_which_every_trial_diverges_fails_with_its_table(hpctrain, tmp_path):
    hpctrain.run(write_toy(tmp_path, {"sweep": {"optimizer.lr": "1e30|1e31"}}), ranks=2).refused(70, "2 of 2 diverged")
    assert statuses(tmp_path / "out") == ["diverged", "diverged"]
    assert not (tmp_path / "out/best.ini").exists()


def test_a_mistake_that_all_trials_share_is_one_error_and_needs_no_fresh_start(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES)
    hpctrain.run(config, "--set=sweep.metric=iou", ranks=2).refused(78, "no trial fits", "sweep.metric = iou")
    hpctrain.train(config)
    assert statuses(tmp_path / "out") == ["finished", "finished"]


def test_ranks_that_make_no_whole_groups_are_refused(hpctrain, tmp_path):
    config = write_toy(tmp_path, TWO_RATES, {"sweep": {"ranks_per_trial": 2}})
    hpctrain.run(config, ranks=3).refused(78, "ranks_per_trial = 2", "3 ranks")
    assert not (tmp_path / "out").exists()


def test_a_group_that_cannot_see_the_output_folder_is_refused(site):
    site.configure({"data": {"validation_fraction": 0.25}, "sweep": {"train.seed": "0|1"}})
    (site.folder / "local").mkdir()
    ranks = [Rank("--host a"), with_tmpfs(site.folder / "local", "8m", "--host b")]
    site.start(ranks, output="local/out").wait().refused(69, "b cannot see", "all hosts share")
