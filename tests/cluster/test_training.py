"""Training on real schedulers, where every rank must find a simulated GPU of its own."""

import shutil

import h5py
import pytest

from harness.installed import install_and_move
from harness.toy import assert_same_model

ALL = [0, 1, 2, 3]
BOTH_NODES = {"node1": ALL, "node2": ALL}


@pytest.mark.parametrize("scheduler", ["slurm", "sge"])
def test_a_script_as_typed_trains_config_ini_on_the_four_gpus_of_one_node(request, stage, one_rank, scheduler):
    stage.submit(request.getfixturevalue(scheduler)).wait().succeeded()
    assert list(stage.gpus_used().values()) == [ALL]
    assert_same_model(stage.out, one_rank)


@pytest.mark.parametrize("scheduler", ["slurm", "sge"])
def test_the_script_of_a_moved_installation_trains_from_any_folder(request, stage, local, one_rank, scheduler):
    prefix = install_and_move(local.build, stage.folder / "installed")
    for name in "slurm", "sge", "scripts":
        shutil.rmtree(stage.folder / name)
    (stage.folder / "hpctrain").unlink()
    # The scheduler is given the usual name, which leads to the installed script.
    (stage.folder / scheduler).symlink_to(prefix / "share/hpctrain" / scheduler)
    stage.submit(request.getfixturevalue(scheduler)).wait().succeeded()
    assert_same_model(stage.out, one_rank)


@pytest.mark.parametrize(
    ("options", "launcher"),
    [("--nodes=2", ""), ("--nodes=2", "mpirun"), ("--nodes=2 --gpus-per-task=1", "srun")],
    ids=["srun", "mpirun", "srun with a gpu a task"],
)
def test_eight_ranks_under_slurm_train_as_one_does(slurm, stage, one_rank, options, launcher):
    job = stage.submit(slurm, options, "--set", "output.dir=eight", "config.ini", HPCTRAIN_LAUNCHER=launcher)
    job.wait().succeeded()
    assert f"with {launcher or 'srun --mpi=pmix'}" in job.log
    assert stage.gpus_used() == BOTH_NODES
    assert_same_model(stage.folder / "eight", one_rank)


def test_eight_ranks_under_grid_engine_train_as_one_does(sge, stage, one_rank):
    stage.submit(sge, "-pe mpi 8", "config.ini", "--set", "output.dir=eight").wait().succeeded()
    assert stage.gpus_used() == BOTH_NODES
    assert_same_model(stage.folder / "eight", one_rank)


def test_plain_mpirun_across_two_hosts_trains_as_one_rank_does(hosts, stage, one_rank):
    mpirun = ["mpirun", "-H", "node1:4,node2:4", "-x", "LD_LIBRARY_PATH", "-x", "GPUSIM"]
    hosts.run(*mpirun, "./hpctrain", "config.ini", cwd=stage.folder, env=stage.env).succeeded()
    assert stage.gpus_used() == BOTH_NODES
    assert_same_model(stage.out, one_rank)


@pytest.mark.parametrize(("scheduler", "options"), [("slurm", "--nodes=2 --ntasks=3"), ("sge", "-pe mpi-rr 3")])
def test_nodes_may_have_different_numbers_of_ranks(request, stage, one_rank, scheduler, options):
    stage.submit(request.getfixturevalue(scheduler), options).wait().succeeded()
    assert sorted(len(set(gpus)) for gpus in stage.gpus_used().values()) == [1, 2]
    assert_same_model(stage.out, one_rank)


@pytest.mark.parametrize(
    ("scheduler", "options"),
    [("slurm", "--nodelist=node1 --gres=gpu:2 --ntasks-per-node=2"), ("sge", "-q all.q@node1 -pe mpi 2")],
)
def test_two_jobs_on_one_node_keep_to_different_gpus(request, stage, scheduler, options):
    scheduler = request.getfixturevalue(scheduler)
    endless = ["--set", "train.epochs=100000", "--set"]
    jobs = [stage.submit(scheduler, options, *endless, f"output.dir={name}") for name in ("first", "second")]
    for job in jobs:
        job.wait_for(r" step 1/")
    assert stage.gpus_used() == {"node1": ALL}


def test_gpus_per_task_under_mpirun_is_refused_with_advice(slurm, stage):
    job = stage.submit(slurm, "--nodes=2 --gpus-per-task=1", HPCTRAIN_LAUNCHER="mpirun")
    job.wait().refused(69, "node2", "--gpus-per-node")
    assert stage.gpus_used() == {}
    assert job.attempts == 1


def test_check_runs_the_start_up_on_both_nodes_without_training(slurm, stage):
    job = stage.submit(slurm, "--nodes=2 --ntasks-per-node=1 --gpus-per-node=1", "check")
    job.wait().succeeded()
    assert "all checks passed" in job.log
    assert stage.gpus_used() == {"node1": [0], "node2": [0]}
    assert not stage.out.exists()


@pytest.mark.parametrize("scheduler", ["slurm", "sge"])
def test_a_script_predicts_on_the_jobs_gpus(request, stage, one_rank, scheduler):
    options = ["--weights", one_rank / "model.safetensors", "--input", "train-*.h5", "--output", "p.h5"]
    stage.submit(request.getfixturevalue(scheduler), "", "predict", "config.ini", *options).wait().succeeded()
    assert list(stage.gpus_used().values()) == [ALL]
    with h5py.File(stage.folder / "p.h5") as file:
        assert len(file["predictions"]) == sum(len(h5py.File(path)["x"]) for path in stage.folder.glob("train-*.h5"))
