"""The job scripts' decisions, with stand-ins for the schedulers, the launchers and the program. No root is needed."""

import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from stage import copy_job_scripts, write_script

from harness.installed import install, install_and_move
from harness.jobs import Job, Result
from harness.program import ROOT, Program

SKIP_OPTIONS = 'while [[ $1 == -* ]]; do case $1 in -np | --bind-to) shift ;; esac; shift; done; exec "$@"'
# FAILING lists words, each of which makes one call fail: the first whose command line holds it.
FLAKY = (
    'n=0; for word in $FAILING; do n=$((n + 1)); [[ "$0 $*" == *"$word"* && ! -e $TMPDIR/failed$n ]] || continue; '
    'touch "$TMPDIR/failed$n"; echo "${COMPLAINT:-Socket timed out}" >&2; exit 1; done; '
)
STAND_INS = {
    # The scripts pause in whole seconds before they try again.
    "sleep": '[[ $1 != *.* ]] || exec /bin/sleep "$1"',
    "srun": f'[[ $1 != --mpi=list ]] || {{ echo "$MPI_TYPES" >&2; exit; }}; echo "srun $*" >launcher; {SKIP_OPTIONS}',
    "mpirun": f'echo "mpirun $*" >launcher; env >launcher.env; {SKIP_OPTIONS}',
    "squeue": FLAKY + 'case $* in *%L) echo "$LEFT" ;; *%T) echo "$STATE" ;; *%o) echo "$SUBMITTED" ;; esac',
    "scontrol": FLAKY + 'echo "$*" >scontrol',
    "qstat": FLAKY + "[[ $1 == -j ]] && "
    'printf "%s\\nscript_file:   %s\\n" "${JOB_LIMITS:+hard resource_list:   $JOB_LIMITS}" "$SUBMITTED" || '
    'printf "\\tqf:%s\\n" $QUEUE_LIMITS',
}
ENVIRONMENTS = {
    "slurm": {"SLURM_JOB_ID": "7", "MPI_TYPES": "none pmi2 pmix", "LEFT": "1:00:00", "STATE": "RUNNING"},
    "sge": {"JOB_ID": "7", "QUEUE": "all.q", "PE_HOSTFILE": "hosts", "SGE_TASK_ID": "undefined"},
}
STOPPED = "echo '12:00:00 stopped at step 30 of 90, after {} steps in this attempt'; exit 75"
PROGRESS, IDLE, SILENT = STOPPED.format(10), STOPPED.format(0), "exit 75"
WAIT = "echo ready; while :; do sleep 0.05; done"
CUDA = ["--set", "runtime.device=cuda"]


class Script:
    """Successive attempts of one job. Each is given the shell commands that play hpctrain."""

    def __init__(self, scheduler: str, folder: Path) -> None:
        self.scheduler = scheduler
        self.folder = folder
        self.jobs: list[Job] = []
        copy_job_scripts(folder)
        (folder / f"{scheduler}/train.sh").rename(folder / "spooled")
        (folder / "hosts").write_text("node1 4 all.q@node1 UNDEFINED\nnode2 2 all.q@node2 UNDEFINED\n")
        (folder / "bin").mkdir()
        for name, text in STAND_INS.items():
            write_script(folder / "bin" / name, text)

    def start(self, play: str, *arguments: str, cwd: Path | None = None, **env: str) -> Job:
        write_script(self.folder / "hpctrain", f'printf "%s\\n" "$@" >arguments; env >hpctrain.env; {play}')
        (self.folder / "scontrol").unlink(missing_ok=True)
        logs = Path(tempfile.mkdtemp(dir=self.folder))
        usual = {"PATH": f"{self.folder}/bin:/usr/bin:/bin", "TMPDIR": str(logs), **ENVIRONMENTS[self.scheduler]}
        usual |= {"SLURM_RESTART_COUNT": str(len(self.jobs)), "RESTARTED": "1"} if self.jobs else {}
        self.jobs.append(Job([str(self.folder / "spooled"), *arguments], cwd or self.folder, usual | env, logs))
        return self.jobs[-1]

    def run(self, play: str, *arguments: str, **options) -> Result:
        return self.start(play, *arguments, **options).wait()

    def read(self, name: str) -> list[str]:
        return (self.folder / name).read_text().splitlines()

    def variable(self, name: str, of: str = "hpctrain") -> str | None:
        return dict(line.partition("=")[::2] for line in self.read(f"{of}.env")).get(name)

    def requeued(self, result: Result) -> bool:
        return result.code == 99 if self.scheduler == "sge" else (self.folder / "scontrol").exists()


@pytest.fixture(params=["slurm", "sge"])
def script(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Script]:
    script = Script(request.param, tmp_path)
    yield script
    for job in script.jobs:
        job.end()


slurm_only = pytest.mark.parametrize("script", ["slurm"], indirect=True)
sge_only = pytest.mark.parametrize("script", ["sge"], indirect=True)


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ([], ["config.ini", *CUDA]),
        (["my run.ini"], [*CUDA, "my run.ini"]),
        (["--set", "runtime.device=cpu"], ["config.ini", *CUDA, "--set", "runtime.device=cpu"]),
        (["--set=a.b=*", "x.ini", "--set", "c.d=1, 2"], [*CUDA, "--set=a.b=*", "x.ini", "--set", "c.d=1, 2"]),
        (["--fresh", "x.ini"], [*CUDA, "x.ini", "--fresh"]),
        (["check"], ["check", "config.ini", *CUDA]),
        (["check", "x.ini"], ["check", *CUDA, "x.ini"]),
        (["evaluate", "x.ini", "--weights", "w"], ["evaluate", *CUDA, "x.ini", "--weights", "w"]),
        (["predict", "--input=*", "--output=p.h5", "x.ini"], ["predict", *CUDA, "--input=*", "--output=p.h5", "x.ini"]),
    ],
)
def test_arguments_reach_the_program_in_any_order(script, given, passed):
    script.run("", *given).succeeded()
    assert script.read("arguments") == passed


def test_the_programs_output_is_copied_as_it_is(script):
    result = script.run(r"printf '  a\\b  \n\nlast'; echo complaint >&2").succeeded()
    assert result.stdout.endswith("\n  a\\b  \n\nlast\n")
    assert result.stderr == "complaint\n"


def test_a_job_from_another_folder_finds_the_checkout_if_it_is_named_or_holds_the_script(script):
    elsewhere = script.folder / "elsewhere"
    elsewhere.mkdir()
    script.run("", cwd=elsewhere).refused(64, "HPCTRAIN_ROOT")
    script.run("", cwd=elsewhere, HPCTRAIN_ROOT=str(script.folder), PE_HOSTFILE="../hosts").succeeded()
    assert (elsewhere / "arguments").exists()
    script.run("", cwd=elsewhere, SUBMITTED=f"../{script.scheduler}/train.sh", PE_HOSTFILE="../hosts").succeeded()


def test_a_wrong_root_is_refused_even_in_a_checkout(script):
    script.run("", HPCTRAIN_ROOT="/no/such").refused(64, "/no/such", "HPCTRAIN_ROOT")


@pytest.mark.parametrize("clue", ["unmoved", "submitted", "path", "root", "prefix", "none"])
def test_a_copy_of_an_installed_script_finds_the_program(script, tmp_path_factory, clue):
    area = tmp_path_factory.mktemp("area")
    prefix = (install if clue == "unmoved" else install_and_move)(Program(area, area).build, area / "site's $oftware")
    original = prefix / f"share/hpctrain/{script.scheduler}/train.sh"
    shutil.copy(original, script.folder / "spooled")
    write_script(prefix / "bin/hpctrain", "echo the installed program")
    clues = {
        "submitted": {"SUBMITTED": str(original)},
        "path": {"PATH": f"{script.folder}/bin:{prefix}/bin:/usr/bin:/bin"},
        "root": {"HPCTRAIN_ROOT": f"{prefix}/share/hpctrain"},
        "prefix": {"HPCTRAIN_ROOT": str(prefix)},
    }
    result = script.run("", cwd=area, PE_HOSTFILE=str(script.folder / "hosts"), **clues.get(clue, {}))
    if clue == "none":
        result.refused(64, "module", "HPCTRAIN_ROOT")
    else:
        assert "the installed program" in result.succeeded().stdout


@slurm_only
@pytest.mark.parametrize(
    ("types", "forced", "launcher"),
    [
        ("pmi2 pmix", "", "srun --mpi=pmix --wait=10 --cpus-per-task=6"),
        ("none pmi2", "", "mpirun --bind-to none -np 3"),
        ("pmi2 pmix", "mpirun", "mpirun --bind-to none -np 3"),
    ],
)
def test_srun_is_used_where_it_has_pmix(script, types, forced, launcher):
    script.run("", MPI_TYPES=types, HPCTRAIN_LAUNCHER=forced, SLURM_CPUS_PER_TASK="6", SLURM_NTASKS="3").succeeded()
    assert script.read("launcher")[0].startswith(f"{launcher} /")


@slurm_only
def test_an_unknown_launcher_is_refused(script):
    script.run("", HPCTRAIN_LAUNCHER="aprun").refused(64, "aprun", "srun or mpirun")


@sge_only
def test_a_rank_may_take_several_slots(script):
    script.run('cp "$PE_HOSTFILE" ranks', HPCTRAIN_SLOTS_PER_RANK="2").succeeded()
    assert [line.split()[:2] for line in script.read("ranks")] == [["node1", "2"], ["node2", "1"]]
    script.run("", HPCTRAIN_SLOTS_PER_RANK="4").refused(69, "node2 2", "multiple")


@sge_only
def test_gpus_that_a_prolog_names_reach_this_hosts_ranks_but_not_mpirun(script):
    script.run("", CUDA_VISIBLE_DEVICES="2,3", SGE_GPU="2 3").succeeded()
    for name, value in ("CUDA_VISIBLE_DEVICES", "2,3"), ("SGE_GPU", "2 3"):
        assert (script.variable(name), script.variable(name, of="launcher")) == (value, None)


@pytest.mark.parametrize(
    ("script", "answers", "seconds"),
    [
        ("slurm", {"LEFT": "2-03:08:09"}, 184089 - 60),
        ("slurm", {"LEFT": "59:08"}, 3548 - 60),
        ("slurm", {"LEFT": "1:40"}, 75),
        ("slurm", {"LEFT": "UNLIMITED"}, None),
        ("slurm", {"LEFT": "2:00:00\nUNLIMITED\n59:08"}, 3548 - 60),
        ("slurm", {"FAILING": "%L %L"}, 3600 - 60),
        ("slurm", {"FAILING": "%L " * 9}, None),
        ("slurm", {"SLURM_JOB_END_TIME": "1"}, 3600 - 60),
        ("sge", {"QUEUE_LIMITS": "h_rt=00:30:00"}, 1800 - 60),
        ("sge", {"JOB_LIMITS": "h_rt=900", "QUEUE_LIMITS": "h_rt=00:30:00", "FAILING": "-j -j"}, 900 - 60),
        ("sge", {"JOB_LIMITS": "h_rt=7200", "QUEUE_LIMITS": "h_rt=00:30:00", "FAILING": "-F"}, 1800 - 60),
        ("sge", {"JOB_LIMITS": "gpu=1,h_rt=7200", "QUEUE_LIMITS": "h_rt=infinity s_rt=infinity"}, 7200 - 60),
        ("sge", {"JOB_LIMITS": "h_rt=7200,s_rt=900,gpu=1"}, 900 - 60),
        ("sge", {"JOB_LIMITS": "h_rt=7200", "QUEUE_LIMITS": "h_rt=infinity s_rt=00:30:00"}, 1800 - 60),
        ("sge", {"JOB_LIMITS": "gpu=1", "QUEUE_LIMITS": "h_rt=2:00:00:00"}, 172800 - 60),
        ("sge", {"JOB_LIMITS": "gpu=1", "QUEUE_LIMITS": "h_rt=infinity"}, None),
    ],
    indirect=["script"],
)
def test_the_deadline_is_a_margin_before_the_earliest_limit(script, answers, seconds):
    before = int(time.time())
    script.run("", HPCTRAIN_DEADLINE="1", **answers).succeeded()
    deadline = script.variable("HPCTRAIN_DEADLINE")
    if seconds is None:
        assert deadline is None
    else:
        assert before - 1 <= int(deadline) - seconds <= time.time()


@slurm_only
def test_slurms_own_end_time_gives_the_deadline_when_squeue_is_down(script):
    end = int(time.time()) + 7200
    script.run("", SLURM_JOB_END_TIME=str(end), FAILING="squeue " * 9).succeeded()
    assert abs(int(script.variable("HPCTRAIN_DEADLINE")) - (end - 60)) <= 1


def test_the_checkout_is_found_although_the_scheduler_fails_once(script):
    elsewhere = script.folder / "elsewhere"
    elsewhere.mkdir()
    submitted = f"../{script.scheduler}/train.sh"
    if script.scheduler == "slurm":
        submitted += f"\n{submitted}"  # a heterogeneous job
    script.run("", cwd=elsewhere, SUBMITTED=submitted, PE_HOSTFILE="../hosts", FAILING="%o -j").succeeded()


@slurm_only
@pytest.mark.parametrize(
    "answers",
    [{"FAILING": "%T"}, {"FAILING": "%T " * 9}, {"FAILING": "requeue requeue"}, {"STATE": "RUNNING\nRUNNING"}],
    ids=["squeue fails once", "squeue is down", "scontrol fails twice", "heterogeneous"],
)
def test_a_running_job_is_requeued_whatever_slurm_answers(script, answers):
    script.run(PROGRESS, **answers)
    assert script.read("scontrol") == ["requeue 7"]


@slurm_only
def test_a_cancelled_job_is_not_requeued_when_squeue_is_down(script):
    job = script.start(f'trap "{PROGRESS}" USR1; {WAIT}', FAILING="%T " * 9)
    job.wait_until(lambda: "ready" in job.stdout)
    job.process.send_signal(signal.SIGTERM)
    assert not script.requeued(job.wait())
    assert "state is unknown" in job.stdout


@slurm_only
def test_a_permanent_scheduler_error_is_not_retried(script):
    result = script.run(PROGRESS, FAILING="requeue", COMPLAINT="Requested operation is presently disabled")
    assert not script.requeued(result)
    assert "presently disabled" in result.stderr


def test_no_documented_job_asks_for_gpus_in_the_two_ways_that_slurm_26_05_will_not_take_together():
    assert re.findall(r"^#SBATCH --(gres|gpus[\w-]*)", (ROOT / "slurm/train.sh").read_text(), re.MULTILINE) == [
        "gpus-per-node"
    ]
    for page in ROOT / "README.md", ROOT / "slurm/train.sh", *ROOT.glob("docs/*.md"):
        examples = re.findall(r"^(?:\||#? *sbatch ).*", page.read_text(), re.MULTILINE)
        assert not [line for line in examples if "--gres=gpu" in line and "26.05" not in line], page


def test_a_log_that_has_lost_its_reader_ends_neither_the_launcher_nor_the_requeue(script):
    (script.folder / "spooled").rename(script.folder / "train.sh")
    write_script(script.folder / "spooled", 'exec ./train.sh "$@" >log 2>&1')
    os.mkfifo(script.folder / "log")
    chatter = "for _ in 1 2 3; do echo out && echo err >&2 || exit 1; sleep 0.05; done"
    job = script.start(f"until [[ -e closed ]]; do sleep 0.05; done; {chatter}; {PROGRESS}")
    with (script.folder / "log").open() as log:
        assert any("train.sh: job 7" in line for line in log)
    (script.folder / "closed").touch()
    assert script.requeued(job.wait())


def test_a_failed_log_write_is_an_error_for_scores_but_not_for_progress(script):
    (script.folder / "spooled").rename(script.folder / "train.sh")
    write_script(script.folder / "spooled", 'exec ./train.sh "$@" >/dev/full')
    script.run("echo scores", "evaluate", "x.ini").refused(74, "scores")
    script.run("echo progress").succeeded()


@pytest.mark.parametrize("code", [0, 1, 65, 69, 70, 74, 78, 137, 138])
def test_a_job_that_finished_or_failed_is_not_requeued(script, code):
    result = script.run(f"exit {code}")
    assert result.code == code
    assert not script.requeued(result)


@slurm_only
@pytest.mark.parametrize("state", ["COMPLETING", "CANCELLED", "PENDING", "", "RUNNING\nCOMPLETING"])
def test_a_job_that_slurm_is_ending_is_not_requeued(script, state):
    assert not script.requeued(script.run(PROGRESS, STATE=state))


@slurm_only
def test_a_task_of_an_array_requeues_only_itself(script):
    script.run(PROGRESS, SLURM_ARRAY_JOB_ID="7", SLURM_ARRAY_TASK_ID="3")
    assert script.read("scontrol") == ["requeue 7_3"]


def test_a_job_is_requeued_until_two_attempts_in_a_row_make_no_progress(script):
    for play in PROGRESS, IDLE, PROGRESS, PROGRESS, SILENT:
        assert script.requeued(script.run(play))
    last = script.run(IDLE)
    assert not script.requeued(last)
    assert last.code == 75
    assert "two attempts in a row" in last.stdout
    assert not list(script.folder.glob(".hpctrain*"))


@pytest.mark.parametrize(
    ("first", "kept"),
    [
        (PROGRESS, False),
        (IDLE, True),
        (SILENT, True),
        ("exit 137", True),
        ("echo '12:00:00 step 50/90  epoch 1/1'; exit 137", False),
        ('echo "12:00:00 moved an earlier run\'s files to out/earlier-1"; exit 137', False),
    ],
    ids=["trained", "stopped at step 0", "stopped in start-up", "killed in start-up", "killed in training", "moved"],
)
def test_a_restart_keeps_fresh_only_until_the_job_has_trained(script, first, kept):
    script.run(first, "--fresh")
    script.run(PROGRESS, "--fresh")
    assert ("--fresh" in script.read("arguments")) == kept
    script.run("", "--fresh").succeeded()
    assert "--fresh" not in script.read("arguments")
    assert not list(script.folder.glob(".hpctrain*"))


@pytest.mark.parametrize("warning", [signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGXCPU, signal.SIGHUP])
def test_any_warning_reaches_the_launcher_as_usr1_and_the_save_is_waited_for(script, warning):
    save = f"save() {{ trap '' USR1; echo saving; until [[ -e saved ]]; do sleep 0.05; done; {PROGRESS}; }}"
    job = script.start(f"{save}; trap save USR1; {WAIT}")
    for word in "ready", "saving":
        job.wait_until(lambda word=word: word in job.stdout)
        job.process.send_signal(warning)
    (script.folder / "saved").touch()
    assert script.requeued(job.wait())
    assert "stopped at step" in job.stdout


def test_a_line_that_comes_slowly_is_copied_whole(script):
    assert "first second\nlast\n" in script.run("printf 'first '; sleep 2.5; printf 'second\\nlast'").stdout


def test_a_program_that_a_warning_kills_as_it_loads_is_requeued(script):
    job = script.start(WAIT)
    job.wait_until(lambda: "ready" in job.stdout)
    job.process.send_signal(signal.SIGUSR1)
    assert script.requeued(job.wait())
