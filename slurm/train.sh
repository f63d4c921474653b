#!/bin/bash
# Trains under Slurm, one rank to a GPU, and requeues itself until the run has finished.
#
#   sbatch slurm/train.sh                                     config.ini on four GPUs
#   sbatch --nodes=4 slurm/train.sh my.ini --set train.epochs=90
#
# Submit it from any folder, or copy it to edit. docs/clusters.md has more.

#SBATCH --job-name=hpctrain
#SBATCH --output=hpctrain-%j.out
#SBATCH --open-mode=append
#SBATCH --requeue
# B: warns this script, which passes it on. Slurm's own delivery misses the ranks on mpirun's node.
#SBATCH --signal=B:USR1@60

# ---- Site settings. Options given to sbatch win. Add --partition and --account here, above the first command.
# From Slurm 26.05 --gres=gpu cannot go with --gpus-per-node. If your site wants it, put it in place of that line.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=2
#SBATCH --time=4:00:00
# module load cuda cudnn nccl openmpi hdf5
root=${HPCTRAIN_ROOT:-}              # the checkout or the installation; by default it is looked for
start_with=${HPCTRAIN_LAUNCHER:-}    # srun or mpirun; by default srun if it has PMIx
margin=60                            # seconds before the time limit by which the run has saved and ended
# ----

# One task of an array has the whole array's id as its own.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job=${job:-${SLURM_JOB_ID:?submit this script with sbatch}}

# Prints a line for each component of a heterogeneous job. The user's defaults for squeue could hide the job.
unset "${!SQUEUE_@}"
ask() { squeue --noheader --jobs="$job" --format="$1"; }

# The scheduler runs a copy of this script, so it has to look for hpctrain's folder. Installing fills in the last place.
installed_in=''
take() { [[ -f $1/hpctrain && -f $1/scripts/lib/batch_job.sh ]] && root=$(cd "$1" && pwd); }
take_above() { [[ $1 ]] && take "$(dirname "$(realpath -m -- "$1")")/../$2"; }
submitted() { for pause in 0 1 2 4; do sleep $pause && ask %o && break; done | sed -n 1p; }
if [[ $root ]]; then
  take "$root" || take "$root/share/hpctrain"
else
  take "$PWD" || take_above "$(submitted)" . || take_above "$(type -P hpctrain)" share/hpctrain ||
    take "$installed_in"
fi || {
  echo "error: cannot find hpctrain and its scripts/lib in ${root:-$PWD, beside the submitted script, or on PATH}" >&2
  echo "  Load hpctrain's module, or set HPCTRAIN_ROOT to a built checkout or to the folder it is installed in." >&2
  exit 64
}
# shellcheck source=scripts/lib/batch_job.sh
source "$root/scripts/lib/batch_job.sh"

# Every node gets this environment, even after sbatch --export=NONE. Slurm sets CUDA_VISIBLE_DEVICES anew on each.
export SLURM_EXPORT_ENV=ALL
# A step then gets the GPUs that the job has, which after sbatch --gres=gpu:2 are fewer than this variable says.
unset SLURM_GPUS_PER_NODE
if [[ -z $start_with ]]; then
  [[ $(srun --mpi=list 2>&1) == *pmix* ]] && start_with=srun || start_with=mpirun
fi
case $start_with in
  srun)
    # With PMIx's shared-memory store, MPI_Init sometimes crashes where nodes have different numbers of ranks.
    export PMIX_MCA_gds=${PMIX_MCA_gds:-hash}
    # --wait ends the ranks that outlive a crashed one. --kill-on-bad-exit would take exit 75 for a crash.
    launcher=(srun --mpi=pmix --wait=10 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})
    ;;
  mpirun) launcher=(mpirun --bind-to none ${SLURM_NTASKS:+-np "$SLURM_NTASKS"}) ;;
  *) echo "error: HPCTRAIN_LAUNCHER is '$start_with'. Set it to srun or mpirun." >&2 && exit 64 ;;
esac

# Slurm sets SLURM_JOB_END_TIME from 23.02 on, but it is that of one component only.
if [[ ${SLURM_JOB_END_TIME:-} =~ ^[1-9][0-9]*$ ]] && ((SLURM_JOB_END_TIME > $(date +%s))); then
  left=$({ ask %L; echo $((SLURM_JOB_END_TIME - $(date +%s))); })
elif ! left=$(retry ask %L); then
  note "squeue gave no time limit, so only Slurm's warning will stop the run in time"
fi
export_deadline "$(least_seconds <<<"$left")" "$margin"

# A job that was cancelled since the last try must stay so.
# shellcheck disable=SC2317 # `retry` calls it
requeue() { $terminated || scontrol requeue "$job"; }

note "job $job, attempt $((${SLURM_RESTART_COUNT:-0} + 1)), with ${launcher[*]}"
((${SLURM_HET_SIZE:-1} == 1)) || note "the ranks run on the first of the job's $SLURM_HET_SIZE components"
if attempt "$job" "${SLURM_RESTART_COUNT:-0}" "$@"; then
  # Under srun the ranks of a cancelled job also save and exit 75, and scontrol would bring that job back. Where squeue
  # cannot tell, the sign of such a job is the TERM that Slurm sends to this script.
  state=$(retry ask %T) || $terminated || state=RUNNING
  if [[ $state ]] && ! grep -qvxE 'RUNNING|SIGNALING|RESIZING' <<<"$state"; then
    note "requeueing"
    terminated=false
    retry requeue || note "not requeued: Slurm refused. Submit the job again, without --fresh, to go on."
  else
    note "not requeued: the job's state is $(xargs <<<"${state:-unknown}")"
  fi
fi
exit "$status"
