"""Which of cuDNN's engines run, when the simulator makes their times up."""

import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

from harness.program import ROOT, Program
from harness.toy import assert_same_model, write_toy

TIMED = "train.deterministic=false"
EVEN = "other=10"
# Under tf32 cuDNN has several engines for each problem.
JOB = {"layers": {"conv": "conv 8 bias=false"}, "train": {"epochs": 1, "precision": "tf32"}}


class Run:
    """A job with one rank for each entry of `times`, and the engines that each queued for each problem."""

    def __init__(self, hpctrain: Program, times: list[str], *settings: str, simulator=(), job=JOB) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=hpctrain.folder))
        self.result = hpctrain.train(
            write_toy(self.folder, job),
            f"output.dir={self.folder}/out",
            f"data.train={self.folder}/train-*.h5",
            f"data.validation={self.folder}/validation-*.h5",
            *settings,
            device="cuda",
            ranks=len(times),
            simulator=["--engine-times", EVEN, *simulator],
            wrappers=[
                [*hpctrain.gpusim, "--within", "--trace", self.folder / str(rank), "--engine-times", entry, "--"]
                for rank, entry in enumerate(times)
            ],
        )
        self.queued = [defaultdict(list) for _ in times]
        for rank, queued in enumerate(self.queued):
            trace = self.folder / str(rank) / "engines.txt"
            for line in trace.read_text().splitlines() if trace.exists() else []:
                queued[line.split()[2]].append(line.split()[3])

    def used(self, problem: str) -> list[str]:
        """What each rank that has the problem ran last, so in training or validation."""
        return [queued[problem][-1] for queued in self.queued if problem in queued]


@pytest.fixture
def contest(hpctrain) -> tuple[str, list[str]]:
    """A problem that both of two ranks have, and three or more engines for it, the heuristics' choice first."""
    run = Run(hpctrain, [EVEN, EVEN], TIMED)
    shared = run.queued[0].keys() & run.queued[1].keys()
    tried = {problem: list(dict.fromkeys(run.queued[0][problem])) for problem in sorted(shared)}
    problem = max(tried, key=lambda problem: len(tried[problem]))
    assert len(tried[problem]) >= 3
    assert run.used(problem) == [tried[problem][0]] * 2
    return problem, tried[problem]


def test_ranks_take_the_engine_with_the_least_total_time_of_those_that_run_on_all(hpctrain, contest):
    problem, (first, second, third, *_) = contest
    # By itself, each rank would take another engine.
    run = Run(hpctrain, [f"{first}=1,{second}=3", f"{third}=1,{second}=3"], TIMED)
    assert run.used(problem) == [second, second]
    assert len(re.findall(r"timed \d+ engines for \d+ convolutions in", run.result.stdout)) == 1

    run = Run(hpctrain, [f"{first}=1,{third}=9", f"{first}=refuse,{third}=9"], TIMED)
    assert run.used(problem) == [third, third]

    run = Run(hpctrain, [f"{second}=1", f"{third}=1"], TIMED, simulator=["--model", "A100:1"])
    assert run.used(problem) == [second, third]


@pytest.mark.parametrize("batch", [16, 2], ids=["other-passes", "none"])
def test_ranks_with_other_passes_or_none_train_the_same_model(hpctrain, batch):
    # Three ranks take 4, 4 and 8 samples of two micro-batches. A batch of two leaves rank 0 with none.
    job = {"train": {"epochs": 1, "batch": batch, "micro_batch": 8, "max_steps": 5}}
    timed = Run(hpctrain, [EVEN] * 3, TIMED, "data.validation=none", job=job)
    assert bool(timed.queued[0]) == (batch == 16)
    assert (timed.queued[1].keys() != timed.queued[2].keys()) == (batch == 16)
    assert "timed" in timed.result.stdout
    plain = Run(hpctrain, [EVEN], job=job)
    assert_same_model(timed.folder / "out/model.safetensors", plain.folder / "out/model.safetensors")


def test_a_bf16_model_is_evaluated_alike_after_timing(hpctrain, tmp_path):
    # At this stride the one channel is folded, forward and for the weight gradient.
    layers = {"conv": "conv 4 stride=1x8 padding=1", "pool": "global_avgpool"}
    config = write_toy(tmp_path, {"layers": layers, "train": {"precision": "bf16"}})
    hpctrain.train(config, TIMED, device="cuda")
    timed, plain = (
        hpctrain.run("evaluate", config, f"--set=train.deterministic={value}", device="cuda").succeeded()
        for value in ("false", "true")
    )
    assert "timed" in timed.stdout + timed.stderr
    timed_loss, plain_loss = (json.loads(result.stdout.splitlines()[-1])["loss"] for result in (timed, plain))
    assert timed_loss == pytest.approx(plain_loss, rel=1e-2)


def test_by_default_nothing_is_timed_and_an_engine_that_refuses_is_replaced(hpctrain):
    plain = Run(hpctrain, [EVEN])
    assert "timed" not in plain.result.stdout
    assert "libcuda" not in plain.result.stderr
    assert all(len(set(engines)) == 1 for engines in plain.queued[0].values())

    problem = next(problem for problem in plain.queued[0] if problem.startswith("y"))
    (first,) = plain.used(problem)
    assert Run(hpctrain, [f"{first}=refuse"]).used(problem) != [first]


def test_an_engine_that_fails_at_its_first_run_is_replaced(hpctrain):
    plain = Run(hpctrain, [EVEN])
    failing = Run(hpctrain, [EVEN], simulator=["--fault", "cudnnBackendExecute:fail"])
    first = next(iter(plain.queued[0]))
    assert failing.used(first) != plain.used(first)
    assert len(set(failing.queued[0][first])) == 1


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [("1:crash", 70, "illegal memory access"), ("1:full", 69, "ALLOCATION_FAILED"), ("3:fail", 70, "EXECUTION_FAILED")],
    ids=["sticky", "no-memory", "after-a-good-run"],
)
def test_no_other_failure_changes_the_engine(hpctrain, tmp_path, fault, code, words):
    config = write_toy(tmp_path, JOB, {"runtime": {"cuda_graph": "false"}})
    hpctrain.run(config, device="cuda", simulator=["--fault", f"cudnnBackendExecute@{fault}"]).refused(code, words)


def test_the_simulated_card_has_the_memory_bandwidth_of_an_h100():
    """Later versions of cuDNN refuse a description without the width of the bus."""
    card = json.loads((ROOT / "tests/gpusim/cudnn/h100.json").read_text())
    assert 2 * card["memClockRateKHz"] * 1e3 * card["memoryBusWidth"] / 8 == pytest.approx(3.35e12, rel=0.01)


@pytest.mark.parametrize("deterministic", ["true", "false"])
def test_a_job_for_which_no_engine_runs_says_so(hpctrain, tmp_path, deterministic):
    config = write_toy(tmp_path, {"train": {"deterministic": deterministic}})
    result = hpctrain.run(config, device="cuda", simulator=["--engine-times", "other=refuse"])
    result.refused(69, "cuDNN has no engine", "NOT_SUPPORTED")


def test_check_times_nothing(hpctrain, tmp_path):
    config = write_toy(tmp_path, {"train": {"deterministic": "false"}})
    hpctrain.need("cpu")
    hpctrain.run("check", config, device="cuda", simulator=["--trace", "trace", "--engine-times", EVEN]).succeeded()
    # Its one step runs each convolution once.
    problems = [line.split()[2] for line in (tmp_path / "trace/engines.txt").read_text().splitlines()]
    assert sorted(problem.split(":")[0] for problem in problems) == ["dw", "y"]
