"""Replaying the step as a CUDA graph changes nothing but the number of launches."""

import numpy as np
import pytest

from harness.files import write_shards
from harness.runs import assert_same_run, history
from harness.site import Rank, Run
from harness.toy import write_toy

# All that changes from step to step. The toy has 75 samples, so an epoch ends with a short batch.
EVERYTHING = {
    "data": {"augment": "flip, shift=1"},
    "layers": {"fc": "linear 8", "drop": "dropout 0.3", "head": "linear 3"},
    "optimizer": {"name": "adam", "lr": 0.01, "momentum": None, "schedule": "cosine", "warmup_steps": 2},
    "output": {"checkpoint_every": 3},
}
EAGER = "runtime.cuda_graph=false"
# For the site's 48 samples: 12 whole batches.
TWELVE_STEPS = ("train.max_steps=", "train.epochs=1", "train.batch=4")
# None of these blocks, allocates or computes.
LIGHT_CALLS = {
    "cudaEventQuery",
    "cudaEventRecord",
    "cudaEventRecordWithFlags",
    "cudaMemcpyAsync",
    "cudaMemsetAsync",
    "cudaStreamIsCapturing",
    "cudaStreamWaitEvent",
}


def count_calls(run: Run, call: str) -> list[int]:
    return [calls.count(call) for calls in run.traced("calls")]


def in_ranges(calls: list[str]) -> list[tuple[tuple[str, ...], str]]:
    """Each call with the NVTX ranges that it is in."""
    if not any(call.startswith("nvtx") for call in calls):
        pytest.skip("built without NVTX")
    ranges, placed = [], []
    for call in calls:
        if call.startswith("nvtxRangePush"):
            ranges.append(call.partition(" ")[2])
        elif call == "nvtxRangePop":
            ranges.pop()
        else:
            placed.append((tuple(ranges), call))
    assert not ranges
    return placed


@pytest.mark.parametrize(
    ("ranks", "train"),
    [(1, {}), (3, {"precision": "bf16", "exchange": "bf16"}), (3, {"micro_batch": 8})],
    ids=["one-rank", "unequal-shares-in-bf16", "shared-micro-batches"],
)
def test_replay_equals_eager_across_short_batches_and_resumes(hpctrain, tmp_path, ranks, train):
    config = write_toy(tmp_path, EVERYTHING, {"train": train})
    options = {"ranks": ranks, "device": "cuda"}
    hpctrain.train(config, "output.dir=eager", EAGER, **options)
    assert "CUDA graph" not in hpctrain.train(config, **options).stderr
    assert_same_run(tmp_path / "out", tmp_path / "eager")
    # The second attempt starts with the short batch.
    hpctrain.train(config, "output.dir=resumed", "train.max_steps=4", f"runtime.cuda_graph={ranks > 1}", **options)
    hpctrain.train(config, "output.dir=resumed", **options)
    assert_same_run(tmp_path / "resumed", tmp_path / "eager")


@pytest.mark.parametrize(("setting", "graphs", "launches"), [("runtime.cuda_graph=", 3, 7), (EAGER, 0, 0)])
def test_all_full_batches_but_the_first_are_replayed_from_one_capture(site, setting, graphs, launches):
    write_toy(site.folder, EVERYTHING, {"train": {"micro_batch": 8}})
    run = site.start(3, "--trace-calls", setting)
    run.ran_on(0, 1, 2)
    assert count_calls(run, "cudaStreamBeginCapture") == [graphs] * 3
    assert count_calls(run, "cudaGraphLaunch") == [launches] * 3


def write_wide_samples(site, bad_row=None):
    """So wide that a GPU of 48 MiB takes a local batch in several passes."""
    x = np.random.default_rng(0).integers(0, 256, (3 * 29, 1 << 17)).astype(np.float32)
    if bad_row is not None:
        x[bad_row, 5] = np.nan
    write_shards(site.folder / "wide", x, np.arange(len(x)) % 2)
    site.configure(
        {
            "data": {"train": "wide-*.h5", "shuffle": "none"},
            "layers": {"fc": "linear 2"},
            "train": {"batch": 29, "micro_batch": 1, "max_steps": None, "epochs": 2, "precision": "fp32"},
            "optimizer": {"lr": 1e-5},
        }
    )


def test_a_step_of_several_passes_replays_each(site):
    write_wide_samples(site)
    site.start(2, "--memory 48M", EAGER, output="eager").ran_on(0, 1)
    run = site.start(2, "--memory 48M --trace-calls")
    run.ran_on(0, 1)
    assert min(count_calls(run, "cudaGraphLaunch")) >= 3 * 5
    assert (run.output / "model.safetensors").read_bytes() == (site.folder / "eager/model.safetensors").read_bytes()


@pytest.mark.parametrize("row", [58, 86], ids=["first-pass", "last-pass"])
def test_a_rank_that_meets_bad_data_still_replays_with_the_others(site, row):
    write_wide_samples(site, row)
    run = site.start(2, "--memory 48M --trace-calls")
    run.wait().refused(65, "wide-0.h5", f"row {row}")
    assert len(history(run.output)) == 2
    assert all(count_calls(run, "cudaGraphLaunch"))
    assert count_calls(run, "cudaGraphExecDestroy") == [3, 3]
    assert [len(calls) for calls in run.traced("communicators")] == [1, 1]


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_steady_step_is_one_launch_with_no_allocation_and_only_the_lagged_wait(site, ranks):
    run = site.start(ranks, "--trace-calls", *TWELVE_STEPS)
    run.ran_on(*range(ranks))
    for calls in map(in_ranges, run.traced("calls")):
        launches = [index for index, (_, call) in enumerate(calls) if call == "cudaGraphLaunch"]
        assert len(launches) == 11
        steady = calls[launches[0] : launches[-1]]
        assert {call for _, call in steady if not call.startswith("wait")} - LIGHT_CALLS == {"cudaGraphLaunch"}
        # A loader that is slow on a busy machine is no fault of the step's.
        waits = {(ranges, call) for ranges, call in steady if call.startswith("wait") and "wait for data" not in ranges}
        assert waits <= {(("wait for step",), "wait 1")}
        assert waits or ranks > 1  # where a peer's waiting may have moved the work on


def test_no_copy_lies_between_a_batch_and_its_graph(site):
    """The feeder's last event starts the next batch's upload, and a GPU would make a small upload wait for that."""
    run = site.start(1, "--trace-calls", *TWELVE_STEPS)
    run.ran_on(0)
    (calls,) = run.traced("calls")
    before_launches = [calls[index - 1] for index, call in enumerate(calls) if call == "cudaGraphLaunch"]
    assert before_launches == ["cudaEventRecord"] * 11


def test_the_phases_have_nvtx_ranges(site):
    write_toy(site.folder, {"train": {"epochs": 1}})
    run = site.start(2, "--trace-calls", EAGER)
    run.ran_on(0, 1)
    assert set(in_ranges(run.traced("calls")[0])) >= {
        (("step", "pass and sums"), "cublasGemmEx"),
        (("step", "pass and sums"), "ncclAllReduce"),
        (("step", "update"), "cudaLaunchKernel"),
        (("wait for step",), "cudaEventQuery"),
        (("validation",), "cublasGemmEx"),
        (("save",), "cudaMemcpyAsync"),
    }


@pytest.mark.parametrize(
    ("ranks", "fault"),
    [
        (1, "cudaStreamBeginCapture@2:fail"),
        (2, "cudaStreamBeginCapture@1:fail"),
        (2, "cudaStreamEndCapture@2:fail"),
        (2, "cudaGraphInstantiateWithFlags@3:full"),
    ],
)
def test_if_one_rank_cannot_capture_all_go_on_without_a_graph(site, ranks, fault):
    site.start(ranks, "", *TWELVE_STEPS, EAGER, output="eager").ran_on(*range(ranks))
    run = site.start([*[Rank()] * (ranks - 1), Rank(f"--fault {fault}")], "--trace-calls", *TWELVE_STEPS)
    run.ran_on(*range(ranks))
    run.warned(f"rank {ranks - 1} could not capture", fault.partition("@")[0], "runtime.cuda_graph = false")
    assert not any(count_calls(run, "cudaGraphLaunch"))
    assert (run.output / "model.safetensors").read_bytes() == (site.folder / "eager/model.safetensors").read_bytes()


def test_a_kernel_that_cannot_be_captured_is_found_before_nccl_is_involved(site):
    whole = site.start(2, "--trace-calls", *TWELVE_STEPS, output="whole")
    whole.ran_on(0, 1)
    calls = whole.traced("calls")[1]
    before = calls[: calls.index("cudaStreamBeginCapture")].count("cudaLaunchKernel")
    run = site.start([Rank(), Rank(f"--fault cudaLaunchKernel@{before + 2}:fail")], "", *TWELVE_STEPS)
    run.ran_on(0, 1)
    run.warned("rank 1 could not capture")
    assert history(run.output) == history(whole.output)


@pytest.mark.parametrize("fault", ["cudaStreamBeginCapture@2:fail", "ncclAllReduce@8:late", "cudaGraphLaunch@3:fail"])
def test_a_capture_that_fails_among_the_all_reduces_ends_the_job_and_names_the_key(site, fault):
    """All-reduce 8 is the second captured one, after three warm-ups, one for the bucket and the first step's two."""
    run = site.start([Rank(), Rank(f"--fault {fault}")], "", *TWELVE_STEPS)
    run.ended_by_fault(30)[0].refused(70, "rank 1", "runtime.cuda_graph = false")
