"""However start-up or shutdown goes wrong on one rank, all ranks end, with one message."""

import pytest

from harness.program import QUICK_END, Program
from harness.site import HOST, SLURM, Rank, Site, on_hosts

# The promise is 10 s. This leaves room for a loaded machine, and is still far short of runtime.timeout.
PROMPTLY = 30
SHORT_TIMEOUT = "runtime.timeout=5s"


@pytest.fixture
def several_programs(tmp_path_factory):
    """Makes a program in a new folder at each call."""
    programs = []

    def make():
        programs.append(Program(tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("jobs")))
        return programs[-1]

    yield make
    for program in programs:
        program.end_jobs()


def with_fault(fault: str, rank: int = 1, ranks: int = 2) -> list[Rank]:
    return [Rank(f"--fault {fault}" if index == rank else "") for index in range(ranks)]


# In the order of start-up: the fault, the rank that has it, the exit code, and words of the message.
FAULTS = [
    ("cudaGetDeviceCount:fail", 1, 69, "CUDA finds no GPU"),
    ("cudaSetDevice:fail", 0, 69, "cudaSetDevice"),
    ("cudaSetDevice:full", 1, 69, "too full"),
    ("cudaMalloc:full", 1, 69, "no room"),
    ("cublasCreate:fail", 1, 69, "cublasCreate"),
    ("cudnnCreate:fail", 0, 69, "cudnnCreate"),
    ("ncclGetUniqueId:fail", 0, 69, "no socket interface found"),
    ("ncclCommInitRankConfig:fail", 0, 69, "Cuda failure 999"),
    ("ncclCommInitRankConfig:late", 1, 69, "Connection closed by remote peer"),
    ("cudaHostAlloc:full", 1, 69, "cannot pin"),
    ("ncclAllReduce:fail", 1, 69, "Cuda failure 999"),
    ("ncclAllReduce@2:late", 0, 69, "Connection closed by remote peer"),
    ("ncclAllReduce@3:wrong", 1, 69, "trial all-reduce gave the sum"),
    ("cudaMalloc@5:full", 1, 69, "no room"),
]


@pytest.mark.parametrize(("fault", "rank", "code", "words"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_fault_on_one_rank_ends_all_with_one_message(site, record_property, fault, rank, code, words):
    run = site.start(
        [Rank(f"--host node{index} {each.simulator}") for index, each in enumerate(with_fault(fault, rank))]
    )
    record_property("seconds", run.ended_by_fault(PROMPTLY)[1])
    assert f"node{1 - rank}" not in run.refused(code, words, f"node{rank}")


def test_a_fault_on_every_rank_is_one_message(site):
    site.start(3, "--fault ncclCommInitRankConfig:late").refused(69, "Connection closed by remote peer")


def test_a_rank_that_never_calls_mpi_init_is_named_at_the_deadline(site):
    run = site.start([Rank(), Rank(shell="exec sleep 600"), Rank()], "", SHORT_TIMEOUT)
    run.refused(70, "runtime.timeout", "rank 1 never arrived")
    assert sorted(path.name for path in site.folder.iterdir()) == ["config.ini", "data"]


def test_ranks_stuck_in_a_call_are_named_at_the_deadline(several_programs, tmp_path_factory):
    """The jobs do nothing but wait, so they do it side by side."""
    cases = [
        (with_fault(f"{call}:hang", rank), ["runtime.timeout", f"no answer from rank {rank} on {HOST}"])
        for call, rank in [("nvmlInit", 1), ("ncclGetUniqueId", 0), ("ncclAllReduce", 1)]
    ]
    cases.append(([Rank("--fault cudaSetDevice:hang")] * 2, [HOST]))
    runs = [
        Site(several_programs(), tmp_path_factory.mktemp("site")).start(ranks, "", SHORT_TIMEOUT) for ranks, _ in cases
    ]
    for run, (_, words) in zip(runs, cases, strict=True):
        assert run.ended_by_fault(PROMPTLY)[1] < PROMPTLY
        run.refused(70, *words)


@pytest.mark.parametrize(("size", "rank"), [("PMI_SIZE", "PMI_RANK"), ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")])
def test_ranks_that_each_got_an_mpi_world_of_one_stop_before_writing(site, size, rank):
    """https://github.com/horovod/horovod/issues/515"""
    first, second = (site.start(Rank(env={size: "8", rank: str(index)})) for index in range(2))
    first.refused_untouched("8 ranks", f"{size}=8", "world of 1", "--mpi=pmix")
    assert (second.wait().code, second.wait().stderr) == (69, "")


def test_an_mpi_that_allows_no_threads_is_refused(hpctrain, site):
    if hpctrain.has_address_sanitizer():
        pytest.skip("AddressSanitizer must be the first library")
    preload = ["env", f"LD_PRELOAD={hpctrain.build / 'tests/cluster/libsingle_threaded_mpi.so'}"]
    hpctrain.run("config.ini", ranks=2, wrappers=[preload] * 2, env=QUICK_END).refused(69, "MPI_THREAD_FUNNELED")
    assert not (site.folder / "out").exists()


def test_mpi_alone_gives_the_number_of_ranks_and_an_idle_gpu_is_pointed_out(site):
    """https://github.com/Lightning-AI/pytorch-lightning/issues/20391"""
    job = {"SLURM_NTASKS": "1", "SLURM_NTASKS_PER_NODE": "2", "SLURM_JOB_GPUS": "0,1", "CUDA_VISIBLE_DEVICES": "0,1"}
    run = site.start(Rank(), "--gpus 2", env=SLURM | job)
    assert "1 rank on" in run.ran_on(0).stdout
    run.warned("GPU 1", "idle", "--ntasks-per-node")


def test_nccl_that_cannot_join_the_hosts_ends_at_the_deadline_and_names_the_variable(site):
    """https://github.com/NVIDIA/nccl/issues/913"""
    run = site.start(on_hosts("node1", "node2"), "--fault ncclCommInitRankConfig:stall", SHORT_TIMEOUT)
    run.refused(70, "node1", "node2", "NCCL_SOCKET_IFNAME")


def test_each_rank_reports_its_own_limit_on_locked_memory(site):
    """https://github.com/NVIDIA/nccl-tests/issues/206"""
    run = site.check([*on_hosts("node1"), Rank("--host node2", shell="ulimit -l 64")])
    run.ran_on(0, 0)
    run.warned("memlock", "64", "KiB on node2", "ulimit -l unlimited")


def test_survivors_of_a_killed_rank_end_even_if_abort_blocks(site, record_property):
    """https://github.com/NVIDIA/nccl/issues/863"""
    run = site.start(with_fault("cudaGraphLaunch:die", 2, 4), "--fault ncclCommAbort:hang", "train.max_steps=")
    result, seconds = run.ended_by_fault(PROMPTLY)
    record_property("seconds", seconds)
    assert result.code != 0
    assert not (run.output / "model.safetensors").exists()


@pytest.mark.parametrize(("fault", "code"), [("ncclCommInitRankConfig:late", 69), ("ncclAllReduce@6:late", 70)])
def test_an_abort_that_never_returns_neither_hides_the_fault_nor_holds_the_job(site, record_property, fault, code):
    run = site.start(with_fault(fault), "--fault ncclCommAbort:hang", "train.max_steps=")
    result, seconds = run.ended_by_fault(PROMPTLY)
    record_property("seconds", seconds)
    result.refused(code, "Connection closed by remote peer")


def test_a_fault_in_a_buckets_warm_up_ends_the_job_before_it_trains(site):
    run = site.start(with_fault("ncclAllReduce@4:late"))
    run.ended_by_fault(PROMPTLY)[0].refused(69, "Connection closed by remote peer")
    assert not (run.output / "metrics.jsonl").exists()


def test_an_all_reduce_that_is_wrong_on_one_rank_is_named_before_it_is_saved(site):
    """Three warm-up all-reduces and the bucket's come first, then the first step's statistics, then its gradients."""
    ranks = [*on_hosts("node1", "node1"), Rank("--host node2 --fault ncclAllReduce@6:wrong")]
    run = site.start(ranks, "", "train.max_steps=", "train.epochs=3", "output.checkpoint_every=2")
    run.wait(PROMPTLY).refused(
        70, "after step 2 the weights of rank 2 on node2", run.uuids()[2], "differ from the others'"
    )
    assert not [*run.output.glob("checkpoints/*.h5"), *run.output.glob("model.*")]


def test_a_finished_job_destroys_its_graphs_and_then_its_communicator_and_frees_its_memory(site):
    """https://github.com/NVIDIA/TensorRT-Model-Connect/pull/540"""
    run = site.start(2, "--trace-calls", "train.max_steps=", "train.epochs=2")
    run.ran_on(0, 1)
    for calls in run.traced("calls"):
        before = calls[: calls.index("ncclCommFinalize")]
        assert before.count("cudaGraphExecDestroy") == calls.count("cudaGraphInstantiateWithFlags") > 0
        assert before.count("cudaGraphDestroy") == calls.count("cudaStreamEndCapture")
    assert run.traced("communicators") == [["ncclCommDestroy"]] * 2
    assert all(len(held) > 1 and held[-1] == held[0] for held in run.traced("memory"))


def test_an_abort_that_never_returns_does_not_hide_bad_weights(site):
    run = site.start(2, "--fault ncclCommAbort:hang", "model.init=absent.safetensors")
    run.ended_by_fault(PROMPTLY)[0].refused(65, "absent.safetensors")


def test_a_failed_job_ends_its_communicator_on_every_rank(site):
    run = site.start(2, "", "model.init=absent.safetensors")
    run.refused(65, "absent.safetensors")
    assert [len(calls) for calls in run.traced("communicators")] == [1, 1]


@pytest.mark.parametrize("fault", ["", "cudaSetDevice", "cudaMalloc", "cudaHostAlloc", "cublasCreate", "cudnnCreate"])
def test_a_limit_on_the_address_space_is_not_taken_for_a_full_gpu(hpctrain, site, fault):
    """https://github.com/apache/mxnet/issues/2970"""
    if hpctrain.has_address_sanitizer():
        pytest.skip("AddressSanitizer cannot start in a limited address space")
    gibibytes = 200 if fault else 8
    run = site.start(Rank(fault and f"--fault {fault}:full", shell=f"ulimit -v {gibibytes << 20}"))
    error = run.refused(69, "address space", f"{gibibytes}", "ulimit -v", "h_vmem")
    assert not [words for words in ("out of memory", "micro_batch", "nvidia-smi") if words in error]
    run.warned("address space", HOST)
