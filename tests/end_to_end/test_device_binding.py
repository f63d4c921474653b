"""Each rank gets a GPU of its own and touches no other, or the job says why not."""

import os

import pytest

from harness.site import ENDLESS, GRID_ENGINE, HOST, SLURM, Rank, on_hosts, sees

SLURM_CURES = ("--gpus-per-node", "--gpu-bind=none", "--gres-flags=allow-task-sharing")


def isolated(simulator: str = "") -> list[Rank]:
    """Two ranks as a device cgroup leaves them: each sees one GPU, as number 0."""
    return [sees("0", f"--cgroup {gpu} {simulator}") for gpu in (1, 0)]


def test_reading_ahead_into_pinned_memory_makes_no_context_on_gpu_0(site):
    """https://github.com/pytorch/pytorch/issues/58626"""
    site.start([sees("0,1")] * 2, "", "train.max_steps=", "train.epochs=3").ran_on(0, 1)


def test_no_thread_of_eight_ranks_makes_a_context_on_another_gpu(site):
    """https://github.com/meta-pytorch/torchcomms/pull/777"""
    site.start(8, "--exclusive", "train.max_steps=2", "output.checkpoint_every=1").ran_on(*range(8))


def test_ranks_that_both_see_device_0_are_told_apart_by_uuid(site):
    """https://github.com/ray-project/ray/issues/37212"""
    run = site.start(isolated(), env={"NCCL_P2P_DISABLE": "1"})
    run.ran_on(1, 0)
    assert len({seat["gpu_uuid"] for seat in run.placement()}) == 2


@pytest.mark.parametrize("nvml", ["normal", "unfiltered"])
def test_isolation_that_breaks_nccl_is_refused_with_slurms_flags(site, nvml):
    """https://github.com/NVIDIA/nccl/issues/1948"""
    run = site.start(isolated(f"--nvml {nvml}"), env=SLURM | {"SLURM_GPUS_PER_TASK": "1"})
    run.refused_untouched(HOST, "isolated", *SLURM_CURES)


def test_isolation_that_only_slows_nccl_is_never_silent(site):
    """https://github.com/NVIDIA/nccl/issues/1066"""
    run = site.start(isolated("--nccl-version 21212"))
    run.ran_on(1, 0)
    run.warned("isolated", "NVLink")


def test_isolated_containers_on_which_nccl_fails_are_warned_of_first(site):
    run = site.start(isolated())
    run.refused(69, "Cuda failure 101")
    run.warned("isolated", "NCCL_P2P_DISABLE=1")


def test_each_host_uses_its_own_grant_with_uneven_ranks(site):
    """https://github.com/horovod/horovod/issues/2034"""
    grants = {"node1": "3 0", "node2": "2"}
    ranks = [Rank(f"--host {host}", {"SGE_HGR_gpu": grants[host]}) for host in ("node1", "node2", "node1")]
    run = site.start(ranks, "--gpus 4", env=GRID_ENGINE)
    run.ran_on(3, 2, 0)
    seats = run.placement()
    assert [(seat["rank"], seat["host"], seat["local_rank"], seat["device"]) for seat in seats] == [
        (0, "node1", 0, "cuda"),
        (1, "node2", 0, "cuda"),
        (2, "node1", 1, "cuda"),
    ]
    assert [seat["gpu_uuid"] for seat in seats] == run.uuids()
    assert [uuid[:12] for uuid in run.uuids()] == ["GPU-00000003", "GPU-00000002", "GPU-00000000"]
    assert all(seat["cpus"] and set(seat["cpus"]) <= os.sched_getaffinity(0) for seat in seats)


def test_a_scheduler_that_counts_gpus_without_assigning_them(site):
    """https://github.com/rcgsheffield/sheffield_hpc/issues/827"""
    host = "--gpus 4 --busy 0 --model A100:0,1"
    unassigned = site.check(2, host, env=GRID_ENGINE)
    unassigned.ran_on(1, 2)
    unassigned.warned("assign", "runtime.gpus")
    first, second = unassigned.uuids()
    site.check(2, host, f"runtime.gpus={second},{first}", env=GRID_ENGINE).ran_on(2, 1)
    site.check(sees("0"), host, env=GRID_ENGINE).ran_on(0)
    site.check(sees("3"), host, f"runtime.gpus={first}", env=GRID_ENGINE).refused_untouched(first, "may use")


def test_ranks_that_mpi_takes_to_be_alone_on_their_host_still_get_different_gpus(site):
    """https://github.com/open-mpi/ompi/issues/10416"""
    run = site.start([sees("0,1", "--alone")] * 2)
    run.ran_on(0, 1)
    run.warned("MPI takes ranks 0 and 1 to be on different hosts")
    assert [seat["local_rank"] for seat in run.placement()] == [0, 1]


def test_a_faulty_card_outside_the_job_is_named_when_nccl_trips_on_it(site):
    """https://github.com/sgl-project/sglang/issues/24666"""
    site.check(sees("4"), "--gpus 8 --lost 2").ran_on(4)
    run = site.start([sees("4,5")] * 2, "--gpus 8 --lost 2")
    run.refused(69, HOST, "nvmlDeviceGetHandleByIndex(2)")
    run.warned(HOST, "GPU 2", "GPU is lost")
    assert run.traced("contexts") == [["4"], ["5"]]


def test_unassigned_ranks_skip_cards_that_cannot_be_used(site):
    site.check(Rank(), "--gpus 4 --lost 0 --prohibited 1 --busy 2").ran_on(3)


LISTS = {
    "3,1": (3, 1),
    " 2, 0": (2, 0),
    "0,2,-1,1": (0, 2),
    "1gpu2,2ampere": (1, 2),
    "GPU-00000003,GPU-00000001-": (3, 1),
}


@pytest.mark.parametrize("gpus", LISTS)
def test_each_form_of_cuda_visible_devices(site, gpus):
    site.check([sees(gpus)] * 2, "--gpus 4").ran_on(*LISTS[gpus])


@pytest.mark.parametrize("gpus", ["", "-1", "NoDevFiles", "0,0", "9", "GPU-0", "MIG-1234"])
def test_a_list_that_names_no_gpu_is_quoted(site, gpus):
    run = site.start(sees(gpus), "--gpus 4", "runtime.device=cuda")
    run.refused_untouched(HOST, f"(CUDA_VISIBLE_DEVICES={gpus})", "nvidia-smi -L")


@pytest.mark.parametrize("gpus", ["0", "1,4,0", "GPU-00000003,1"])
def test_too_short_a_list_never_puts_two_ranks_on_one_gpu(site, gpus):
    run = site.start([sees(gpus)] * 2, "--gpus 4")
    run.refused_untouched(f"{HOST} runs 2 ranks but this job has 1 GPU there (CUDA_VISIBLE_DEVICES={gpus})")


def test_ranks_with_one_gpu_each_or_overlapping_lists_are_matched(site):
    site.check([sees("0,1"), sees("0"), sees("3")], "--gpus 4").ran_on(1, 0, 3)
    site.check([sees("1"), sees("1"), sees("0,2")]).refused_untouched("ranks 0 and 1", "only GPU 1")


@pytest.mark.parametrize("name", ["SGE_HGR_gpu", "SGE_HGR_NVIDIA_GPUS", "SGE_GPU"])
def test_grid_engines_grant(site, name):
    grant = "gpu3 gpu1" if name == "SGE_HGR_gpu" else "3 1"
    site.check(2, "--gpus 4", env=GRID_ENGINE | {name: grant}).ran_on(3, 1)


@pytest.mark.parametrize("nvml", ["normal", "unfiltered", "missing"])
def test_a_grant_keeps_the_hosts_numbers_while_a_cgroup_renumbers_the_gpus(site, nvml):
    site.check(2, f"--gpus 4 --cgroup 1,3 --nvml {nvml}", env=GRID_ENGINE | {"SGE_HGR_gpu": "1 3"}).ran_on(1, 3)


def test_indices_in_the_configuration_are_nvidia_smis_in_any_cuda_order(site):
    fastest_first = Rank(env={"CUDA_DEVICE_ORDER": "FASTEST_FIRST"})
    site.check(fastest_first, "--gpus 3 --model A100:0", "runtime.gpus=0").ran_on(0)
    site.check(Rank(), "--gpus 3 --nvml reversed", "runtime.gpus=0").ran_on(2)
    site.check(sees("2,1"), "--gpus 3", "runtime.gpus=1").ran_on(1)
    site.check(sees("2,1"), "--gpus 3", "runtime.gpus=0").refused_untouched("runtime.gpus names GPU 0")


def test_cudas_numbering_decides_where_nvml_orders_the_cards_differently(site):
    site.check([sees("0,1")] * 2, "--gpus 4 --nvml reversed").ran_on(0, 1)


@pytest.mark.parametrize("nvml", ["missing", "mismatched"])
def test_without_nvml_the_job_runs_on_cudas_list_and_says_so(site, nvml):
    """Without NVML, `auto` goes by the files /dev/nvidia*, which are not simulated."""
    run = site.start([sees("3,1")] * 2, f"--gpus 4 --nvml {nvml}", "runtime.device=cuda")
    run.ran_on(3, 1)
    run.warned("NVML is not available", HOST)


def test_a_crowded_gpu_is_skipped_under_a_driver_with_wider_process_entries(site):
    site.start(Rank(), "--gpus 2 --crowded 0 --nvml wide").ran_on(1)


def test_one_rank_runs_on_a_mig_slice_and_several_are_refused(site):
    alone = site.start(sees("MIG-00000101"), "--gpus 2 --mig 1")
    alone.ran_on("1.1")
    assert alone.uuids()[0].startswith("MIG-00000101")
    slices = [sees("MIG-00000100"), sees("MIG-00000101")]
    site.start(slices, "--mig 1", output="two").refused_untouched("MIG", "whole GPUs")


def test_a_job_finds_too_few_idle_gpus_while_another_runs(site):
    first = site.start(Rank(), "--gpus 3 --busy 0", *ENDLESS, output="first")
    first.job.wait_until(lambda: "step " in first.job.stdout)
    site.start(2, "--gpus 3 --busy 0").refused_untouched("has 1 idle GPU", "GPU 0", "GPU 1", "is busy")
    first.job.end()
    site.check(2, "--gpus 3 --busy 0").ran_on(1, 2)


def test_a_gpu_that_is_reserved_and_has_no_context_yet_is_left_alone(site):
    first = site.start(Rank("--fault cudaSetDevice:hang"), "--gpus 2", output="first")
    first.job.wait_until(lambda: first.traced("faults")[0])
    site.check(Rank(), "--gpus 2").ran_on(1)
    first.job.process.kill()


UNUSABLE = {
    "no driver": ("--no-driver", "Driver Not Loaded"),
    "no driver and no NVML": ("--no-driver --nvml missing", "cudaErrorInsufficientDriver"),
    "old driver": ("--driver-version 11040", "new enough"),
    "no GPU": ("--gpus 0", "CUDA finds no GPU"),
    "prohibited": ("--prohibited 0", "prohibited mode"),
    "prohibited and no NVML": ("--prohibited 0 --nvml missing", "prohibited mode"),
    "held": ("--exclusive --busy 0", "held by another process"),
    "held and no NVML": ("--exclusive --busy 0 --nvml missing", "held by another process"),
    "lost": ("--lost 0", "nvidia-smi"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_a_granted_gpu_that_cannot_be_used_never_becomes_a_cpu_run(site, name):
    host, reason = UNUSABLE[name]
    site.start(sees("0"), host, env=SLURM | {"SLURM_JOB_GPUS": "0"}).refused_untouched(HOST, reason)


def test_one_host_without_a_driver_stops_the_whole_job(site):
    site.start([*on_hosts("node1"), Rank("--host node2 --no-driver")]).refused_untouched("node2", "driver")


@pytest.mark.parametrize("env", [SLURM, {"CUDA_VISIBLE_DEVICES": ""}], ids=["not granted", "hidden"])
def test_gpus_that_are_not_the_jobs_are_left_alone(hpctrain, site, env):
    hpctrain.need("cpu")
    run = site.start(Rank(), env=env)
    run.wait().succeeded()
    assert run.traced("contexts") == [[]]
    assert [(seat["device"], seat["gpu_uuid"]) for seat in run.placement()] == [("cpu", None)]
