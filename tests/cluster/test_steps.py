"""Tasks and shells that a real srun has started, with PMIx and without."""

import re

from stage import write_script

ON_GPUS = ("--gpus-per-node=2", "--ntasks=2")


def test_one_task_needs_no_pmix_and_several_are_told_to_use_it(slurm, stage):
    def srun(*options):
        return slurm.run("srun", *options, "./hpctrain", "check", "config.ini", cwd=stage.folder, env=stage.env)

    assert "1 rank on" in srun("--mpi=none", "--gpus-per-node=1", "--ntasks=1").succeeded().stdout
    several = srun("--mpi=pmi2", *ON_GPUS)
    several.refused(69, "2 ranks", "--mpi=pmix")


def test_in_a_shell_that_srun_started_one_process_works_and_so_do_the_launchers(slurm, stage):
    launchers = ["", "", "mpirun -np 2", "srun --overlap --mpi=pmix", "srun --overlap --mpi=none"]
    lines = [f"{launcher} ./hpctrain check config.ini </dev/null; echo status $?" for launcher in launchers]
    write_script(stage.folder / "typed", "\n".join([*lines, "exit"]))
    # The shell's own PMIx serves neither a second command nor the tasks of another step.
    shell = f"srun --mpi=pmix --nodes=1 {' '.join(ON_GPUS)} --pty bash --norc"
    screen = slurm.ask("sh", "-c", f"script -qc '{shell}' /dev/null <typed", cwd=stage.folder, env=stage.env)
    assert re.findall(r"status (\d+)", screen) == ["0", "0", "0", "0", "69"], screen
    assert re.findall(r"(\d) ranks? on", screen) == ["1", "1", "2", "2"], screen
