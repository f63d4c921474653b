"""Batch norm trains one model on any number of ranks, which share micro-batches where they outnumber them."""

import json
import re

import numpy as np
import pytest

from harness.files import read_safetensors, write_config, write_shards
from harness.masks import MASKS
from harness.runs import assert_same_run, history, tensor_bytes
from harness.toy import TOY, assert_same_model, toy_samples

# A norm whose input needs no gradient, one after a bias and before a pool, one with a residual, and one of vectors.
NORMS = {
    "first": "batchnorm",
    "conv": "conv 4 padding=1",
    "norm": "batchnorm",
    "act": "relu",
    "pool": "maxpool",
    "inner": "conv 4 padding=1 bias=false",
    "inner_norm": "batchnorm",
    "sum": "add from=inner_norm,pool",
    "smooth": "gelu",
    "fc": "linear 5",
    "last": "batchnorm",
    "bend": "tanh",
    "head": "linear 3",
}
EAGER = "runtime.cuda_graph=false"


def write_job(folder, samples, batch, *changes):
    """One epoch, with nothing said of micro-batches."""
    write_shards(folder / "train", *toy_samples(samples, 0))
    write_shards(folder / "validation", *toy_samples(7, 1))
    job = {"train": {"epochs": 1, "batch": batch, "micro_batch": None}, "optimizer": {"lr": 0.01}}
    return write_config(folder / "config.ini", TOY | {"layers": NORMS}, job, *changes)


def largest_part(result):
    found = re.search(r"share micro-batches, with up to (\d+) sample", result.stdout)
    return found and int(found[1])


@pytest.mark.parametrize(
    ("batch", "samples", "micro_batch", "parts"),
    [
        (4, 11, 4, {2: 2, 3: 2, 8: 1, 16: 1}),
        (20, 53, 10, {2: None, 3: 10, 8: 3, 16: 2}),
        # The last micro-batch is one sample, and so one value a channel to the norm of vectors.
        (128, 289, 16, {2: None, 3: None, 8: None, 16: 8}),
    ],
)
def test_with_nothing_set_any_number_of_ranks_trains_the_same_model(
    hpctrain, tmp_path, batch, samples, micro_batch, parts
):
    config = write_job(tmp_path, samples, batch)
    assert f"micro-batches of {micro_batch}," in hpctrain.train(config, "output.dir=alone").stdout
    for ranks, part in parts.items():
        result = hpctrain.train(config, f"output.dir={ranks}", ranks=ranks)
        assert largest_part(result) == part
        assert (f"leaves {ranks - batch} of the {ranks} ranks idle" in result.stderr) == (ranks > batch)
        assert_same_model(tmp_path / str(ranks), tmp_path / "alone")


@pytest.mark.parametrize(
    ("batch", "samples", "ranks", "settings"),
    [(20, 73, 3, ()), (3, 11, 4, ()), (7, 23, 2, ("train.precision=bf16", "train.exchange=bf16"))],
    ids=["uneven-parts", "an-idle-rank", "bf16"],
)
def test_a_captured_graph_with_the_norms_all_reduces_replays_to_the_same_bits(site, batch, samples, ranks, settings):
    write_job(site.folder, samples, batch)
    site.start(ranks, "", EAGER, *settings, output="eager").ran_on(*range(ranks))
    run = site.start(ranks, "--trace-calls", *settings)
    run.ran_on(*range(ranks))
    assert_same_run(run.output, site.folder / "eager")
    traces = run.traced("calls")
    assert [calls.count("cudaGraphLaunch") for calls in traces] == [2] * ranks
    trained = ["cudnnBackendExecute" in calls[: calls.index("cudaGraphLaunch")] for calls in traces]
    assert trained.count(True) == min(batch, ranks)

    site.start(1, "", *settings, output="alone").ran_on(0)
    if not settings:
        assert_same_model(run.output, site.folder / "alone")
    for ours, theirs in zip(history(run.output), history(site.folder / "alone"), strict=True):
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=2e-2 if settings else 1e-4)


def test_statistics_are_all_reduced_only_where_ranks_share_a_micro_batch(site):
    write_job(site.folder, 8, 8, {"data": {"validation": None}})

    def all_reduces(name, *settings):
        run = site.start(2, "--trace-calls", *settings, output=name)
        run.ran_on(0, 1)
        return run.traced("calls")[1].count("ncclAllReduce")

    whole = all_reduces("whole", "train.micro_batch=4")
    # There are four norms, of which the first passes no gradient back. A recomputed norm reads what was saved.
    assert all_reduces("shared", "train.recompute=true") == whole + 7
    assert all_reduces("frozen", "model.init=whole/model.safetensors", "model.freeze=inner_norm") == whole + 5


def test_recomputation_changes_no_bit_of_a_shared_micro_batch_under_a_summed_loss(hpctrain, tmp_path, device):
    random = np.random.default_rng(0)
    write_shards(tmp_path / "train", random.random((8, 1, 8, 8), np.float32), random.choice([0, 1, 9], (8, 8, 8)))
    job = {
        "data": {"validation": None},
        "layers": {"head": None},
        "model": {"name": "unet", "width": 4, "depth": 2, "norm": "batch"},
        "train": {"batch": 3, "epochs": 1, "loss": "dice + cross_entropy", "ignore_index": 9, "precision": "fp32"},
        "optimizer": {"lr": 0.01},
    }
    config = write_config(tmp_path / "config.ini", MASKS, job)
    hpctrain.train(config, "output.dir=alone", device=device)
    hpctrain.train(config, "output.dir=kept", device=device, ranks=2)
    hpctrain.train(config, "train.recompute=true", device=device, ranks=2)
    assert tensor_bytes(tmp_path / "out") == tensor_bytes(tmp_path / "kept")
    assert_same_model(tmp_path / "out", tmp_path / "alone")


def test_ranks_share_both_norms_of_a_residual_block_on_gpus(hpctrain, tmp_path):
    model = {"model": {"name": "resnet18", "width": 8}, "layers": dict.fromkeys(NORMS)}
    config = write_job(tmp_path, 24, 12, model, {"train": {"precision": "fp32"}, "optimizer": {"lr": 1e-3}})
    config.write_text(config.read_text().replace("[layers]", ""))
    assert "batchnorm+batchnorm+add+relu" in hpctrain.run("model", config, "--plan").succeeded().stdout
    hpctrain.train(config, "output.dir=alone", device="cpu")
    hpctrain.train(config, device="cuda", ranks=3)
    assert_same_model(tmp_path / "out", tmp_path / "alone")
    assert "gave the CPU's loss" in hpctrain.run("check", config, device="cuda").succeeded().stdout


def test_a_large_mean_does_not_cancel_the_variance(hpctrain, tmp_path, device):
    """Sums of squares would lose it even in float64. A rank's one sample has no variance, so all comes of the merge."""
    x = np.float32(2**23) + np.array([[0, 5], [1, 5], [1, 5]], np.float32)
    write_shards(tmp_path / "train", x, np.arange(3))
    layers = {"norm": "batchnorm momentum=1", "head": "linear 3"}
    job = {"data": {"validation": None, "scale": None}, "train": {"epochs": 1, "batch": 3, "micro_batch": None}}
    hpctrain.train(write_config(tmp_path / "config.ini", TOY | {"layers": layers}, job), ranks=3, device=device)
    np.testing.assert_allclose(read_safetensors(tmp_path / "out")["norm.running_var"], [1 / 3, 0], rtol=1e-6)


@pytest.mark.parametrize("row", [1, 14], ids=["first-step", "a-replayed-step"])
def test_a_rank_that_meets_bad_data_leaves_no_other_waiting(hpctrain, tmp_path, device, row):
    config = write_job(tmp_path, 20, 4, {"data": {"shuffle": "none"}})
    x, y = toy_samples(20, 0)
    x = x.astype(np.float32)
    x[row, 0, 0] = np.nan
    write_shards(tmp_path / "train", x, y)
    hpctrain.run(config, ranks=3, device=device).refused(65, "train-0.h5", f"row {row}")
    assert len(history(tmp_path / "out")) == row // 4


def test_ranks_that_share_a_micro_batch_need_memory_only_for_their_parts(hpctrain, tmp_path):
    random = np.random.default_rng(0)
    write_shards(tmp_path / "train", random.random((4, 32, 32), np.float32), np.arange(4) % 3)
    layers = {"norm": "batchnorm", "wide": "upsample 64", "mean": "avgpool kernel=256", "head": "linear 3"}
    job = {"data": {"validation": None, "scale": None}, "train": {"epochs": 1, "batch": 4, "micro_batch": None}}
    config = write_config(tmp_path / "config.ini", TOY | {"layers": layers}, job)
    small = {"device": "cuda", "simulator": ("--memory", "64M")}
    hpctrain.run(config, **small).refused(69, "for a micro-batch of 4", "train.micro_batch = 1;")
    hpctrain.run(config, ranks=2, **small).refused(69, "2 samples of a micro-batch of 4", "train.micro_batch = 1;")
    assert "recomputed" not in hpctrain.train(config, ranks=4, **small).stdout
    hpctrain.train(config, "output.dir=roomy", device="cpu")
    assert_same_model(tmp_path / "out", tmp_path / "roomy")


def test_only_a_whole_micro_batch_of_single_values_is_refused(hpctrain, tmp_path):
    config = write_job(tmp_path, 8, 2)
    hpctrain.run(config, "--set=train.batch=1", ranks=2).refused(78, "'last'", "single values")
    assert "gave the CPU's loss" in hpctrain.run("check", config, ranks=2, device="cuda").succeeded().stdout


def test_a_sweeps_groups_share_micro_batches_unless_it_began_under_the_old_default(hpctrain, tmp_path):
    config = write_job(tmp_path, 11, 6, {"sweep": {"optimizer.lr": "loguniform(0.005, 0.02)", "trials": 2}})
    hpctrain.train(config, "output.dir=alone")
    hpctrain.train(config, "sweep.ranks_per_trial=2", ranks=4)
    for trial in ("trial-000", "trial-001"):
        assert_same_model(tmp_path / "out" / trial, tmp_path / "alone" / trial)

    def micro_batch_of_another_trial(trial):
        hpctrain.train(config, "sweep.ranks_per_trial=2", f"sweep.trials={trial + 1}", ranks=2)
        resolved = (tmp_path / f"out/trial-{trial:03}/config.resolved.ini").read_text()
        return int(re.search(r"^micro_batch = (\d+)", resolved, re.MULTILINE)[1])

    assert micro_batch_of_another_trial(2) == 6
    # Version 0.1.0 did not write this key.
    design = json.loads((tmp_path / "out/sweep.json").read_text())
    del design["micro_batch_follows_ranks"]
    (tmp_path / "out/sweep.json").write_text(json.dumps(design))
    assert [micro_batch_of_another_trial(trial) for trial in (3, 4)] == [3, 3]
