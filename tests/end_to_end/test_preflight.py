"""What every job checks before it trains, and `hpctrain check`. Its comparison of GPUs is in test_gpu_check.py."""

import os
import re

import pytest

from harness.site import HOST, UUID, Rank, on_hosts, sees, with_tmpfs


def files_under(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_check_prints_the_table_and_writes_nothing(site):
    before = files_under(site.folder)
    log = site.check([sees("2,0")] * 2, "--gpus 3 --busy 0").ran_on(2, 0).stdout
    assert re.search(r"rank +host +GPU +model +free +CPUs", log)
    for rank, free in enumerate((80, 40)):
        assert re.search(
            rf"^ +{rank} +{re.escape(HOST)} +{UUID} +NVIDIA H100 80GB HBM3 +{free}(\.0+)? GiB +\d", log, re.M
        )
    for fact in (
        r"NCCL 2\.\d+",
        r"cuDNN 9\.\d+",
        "memlock",
        r"all-reduce was right, at [\d.]+ GB/s",
        "of memory a rank",
    ):
        assert re.search(fact, log), log
    assert log.count("all checks passed") == 1
    assert files_under(site.folder) == before


def test_check_leaves_an_earlier_run_alone_even_with_fresh(site):
    site.start(Rank()).ran_on(0)
    before = files_under(site.folder)
    site.start(Rank(), command=["check", "--fresh"]).ran_on(0)
    assert files_under(site.folder) == before


def test_all_faults_are_reported_at_once_each_with_its_advice(site):
    ranks = [sees("0", "--host node1 --prohibited 0"), *[sees("1", "--host node2 --nccl-version 21212")] * 2]
    error = site.check(ranks, output="config.ini/out").wait().refused(74, "4 problems")
    problems = re.findall(r"^  \d\. (.+)\n     \S.+", error, re.M)
    assert len(problems) == 4, error
    for words in ("config.ini", "prohibited mode", "node2 runs 2 ranks", "versions of NCCL"):
        assert any(words in problem for problem in problems), error


def test_different_versions_of_nccl_stop_the_job(site):
    run = site.start([*on_hosts("node1"), Rank("--host node2 --nccl-version 21212")])
    run.refused_untouched("versions of NCCL", "2.12.12 (rank 1 on node2)", "(rank 0 on node1)", "LD_LIBRARY_PATH")


def test_different_drivers_are_only_warned_of(site):
    run = site.check([*on_hosts("node1"), Rank("--host node2 --driver-version 14020")])
    run.ran_on(0, 0)
    run.warned("versions of driver", "14.2 (rank 1 on node2)")


@pytest.mark.parametrize("command", [[], ["check"]], ids=["train", "check"])
def test_a_cudnn_for_a_newer_cuda_than_the_drivers_stops_the_job(site, command):
    ranks = [*on_hosts("node1"), Rank("--host node2 --cudnn-cuda-version 15000 --driver-version 14020")]
    site.start(ranks, command=command).refused_untouched("cuDNN on node2", "CUDA 15", "nvidia-cudnn-cu14")


def test_a_cudnn_for_a_later_minor_version_than_the_drivers_will_do(site):
    site.start(Rank(), "--cudnn-cuda-version 14090 --driver-version 14020").ran_on(0)


def test_a_missing_driver_is_not_given_a_version(site):
    assert "driver for CUDA absent" in site.check(1, "--no-driver", "runtime.device=cuda").wait().stdout


def test_a_small_dev_shm_is_warned_of(site):
    run = site.check(
        [with_tmpfs("/dev/shm", "64m")] * 2, env={"OMPI_MCA_btl_vader_backing_directory": str(site.folder)}
    )
    run.ran_on(0, 1)
    run.warned("/dev/shm", "64", HOST, "--shm-size")


def test_shards_that_one_host_cannot_see(site):
    run = site.start([*on_hosts("node1"), with_tmpfs(site.folder / "data", "1m", "--host node2")])
    run.refused_untouched("node2 cannot read", "train-0.h5", "node1 can")


@pytest.mark.parametrize("command", [[], ["check"]], ids=["train", "check"])
def test_an_output_folder_without_room_for_the_model(site, command):
    (site.folder / "small").mkdir()
    site.configure({"layers": {"fc": "linear 4096", "out": "linear 3"}})
    run = site.start(with_tmpfs(site.folder / "small", "256k"), output="small/out", command=command)
    run.refused(74, "small/out", "has room for", "needs")


def test_a_rank_bound_to_one_core_is_told_how_to_get_more(site):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    run = site.start([Rank(shell=f"taskset -pc {cpus[-1]} $$")])
    run.ran_on(0)
    run.warned("too few CPUs", "--bind-to none")
    assert run.placement()[0]["cpus"] == cpus[-1:]


def test_a_healthy_job_gets_no_warning(site):
    result = site.check(sees("0")).ran_on(0)
    assert [warning for warning in result.messages("warning") if not re.search("memlock|no CPU back", warning)] == []
