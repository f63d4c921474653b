"""That the benchmarks still run. Their timings are not checked."""

import json
import os
import re
import sys

import pytest

from harness.jobs import Job
from harness.optional import unavailable
from harness.program import OPEN_MPI, REAL_GPUS, ROOT
from harness.toy import write_toy


@pytest.fixture
def run(hpctrain, tmp_path_factory):
    """Runs a command in the build's folder of benchmarks, and gives its standard output."""
    if REAL_GPUS or set(hpctrain.devices) != {"cpu", "cuda"}:
        pytest.skip("needs both back ends and the simulator")

    def run_command(*words):
        logs = tmp_path_factory.mktemp("logs")
        environment = os.environ | OPEN_MPI | {"TMPDIR": str(logs)}
        return Job(list(map(str, words)), hpctrain.build / "benchmarks", environment, logs).wait(600).succeeded().stdout

    return run_command


def test_the_kernel_benchmark_runs(run, hpctrain):
    chosen = "--benchmark_filter=convnet/bf16/(backward/conv2|update/optimizer)"
    report = json.loads(run("./kernel_benchmark", chosen, "--benchmark_min_time=0.001", "--benchmark_format=json"))
    assert [one["name"].split("/")[-2] for one in report["benchmarks"]] == ["conv weights", "conv data", "optimizer"]
    assert all(one["FLOP"] > 0 for one in report["benchmarks"])
    on_gpu = (*hpctrain.gpusim, "--")
    assert "resnet50/bf16/forward/conv1/conv" in run(*on_gpu, "./kernel_benchmark", "--benchmark_list_tests", "cuda")


def test_the_loader_benchmark_runs(run, tmp_path):
    report = json.loads(run("./reading_benchmark", "--benchmark_format=json", write_toy(tmp_path)))
    assert report["benchmarks"][0]["bytes"] == 2 * 75 * 36


def test_the_all_reduce_benchmark_runs(run, hpctrain, tmp_path, device):
    gpus = (*hpctrain.gpusim, "--gpus", 2, "--") if device == "cuda" else ()
    words = ("./all_reduce_benchmark", "--benchmark_filter=/64/", write_toy(tmp_path), f"runtime.device={device}")
    assert run(*gpus, "mpirun", "-np", 2, *words).count("all_reduce/64/") == 1


def test_the_estimate_is_labelled_as_an_estimate(run):
    estimate = run("./roofline_estimate")
    assert "Nothing here is measured" in estimate
    # Three products of torchvision's 4.09 billion multiply-adds, less the first layer's data gradient.
    assert float(re.search(r"(\d+) GFLOP", estimate)[1]) == pytest.approx(256 * 2 * (3 * 4.09 - 0.118), rel=0.02)


def test_the_count_of_launches_finds_every_convolution(run, hpctrain):
    counts = run(sys.executable, ROOT / "benchmarks/count_launches.py", hpctrain.build)
    assert re.findall(r"(\d+) cuDNN", counts) == [str(3 * 53 - 1), str(3 * 5 - 1), str(3 * 23 - 1), str(2 + 2 * 12)]


def test_the_scaling_benchmark_prints_a_row_for_each_size(run, hpctrain):
    options = ("--program", hpctrain.build / "hpctrain", "--layers=3", "--keep=4", "--saves=2")
    rows = run(sys.executable, ROOT / "benchmarks/scaling.py", *options).splitlines()
    assert [(row.split()[0], len(row.split())) for row in rows[1::2]] == [("3", 6), ("4", 2)]


def test_the_benchmark_of_patches_and_tiles_runs(run, hpctrain):
    options = ("--side=8", "--rounds=1", "--only", "patches", "memory")
    rows = run(sys.executable, ROOT / "benchmarks/volumes.py", hpctrain.build, *options).splitlines()
    assert [row.split()[0] for row in rows] == 7 * ["patches,"] + 2 * ["memory:"]


def test_the_gpu_comparison_gives_no_simulated_timings(run, hpctrain, tmp_path):
    options = ("--simulate", "--workloads=resnet50", "--rounds=1", "--profiles", tmp_path)
    without_pytorch = ("env", "HPCTRAIN_PYTORCH=", sys.executable)
    output = run(*without_pytorch, ROOT / "benchmarks/compare.py", "--build", hpctrain.build, *options)
    assert "resnet50 in bf16 ran under the simulator" in output
    assert "samples/s" not in output
    assert not list(tmp_path.iterdir())


def test_the_cpu_comparison_runs(run, hpctrain):
    if "HPCTRAIN_PYTORCH" not in os.environ:
        unavailable("HPCTRAIN_PYTORCH is not set; scripts/test.sh --pytorch sets it")
    options = ("--tiny", "--precisions=fp32", "--rounds=1", "--workloads", "resnet18", "segresnet", "unet2d-7")
    output = run(ROOT / "benchmarks/compare.sh", "--build", hpctrain.build, *options)
    assert [output.count(f"| {name} |") for name in options[-3:]] == [5, 1, 1]
