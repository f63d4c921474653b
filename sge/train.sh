#!/bin/bash
# Trains under Grid Engine, one rank to a GPU, and is rescheduled until the run has finished.
#
#   qsub sge/train.sh                                         config.ini on four GPUs
#   qsub -pe mpi 16 sge/train.sh my.ini --set train.epochs=90
#
# Submit it from any folder, or copy it to edit. docs/clusters.md has more.

#$ -N hpctrain
#$ -S /bin/bash
#$ -cwd
#$ -j y
#$ -o hpctrain-$JOB_ID.out
#$ -notify
#$ -r y

# ---- Site settings. Add -q and -P if you need them. Options given to qsub win. The gpu consumable counts per slot.
#$ -pe mpi 4
#$ -l gpu=1
#$ -l h_rt=4:00:00
# What the job takes from the shell that submits it. -V would also bring that host's CUDA_VISIBLE_DEVICES.
#$ -v LD_LIBRARY_PATH,HPCTRAIN_ROOT
export PATH=${SGE_O_PATH:+$SGE_O_PATH:}$PATH
# module load cuda cudnn nccl openmpi hdf5
root=${HPCTRAIN_ROOT:-}                        # the checkout or the installation; by default it is looked for
slots_per_rank=${HPCTRAIN_SLOTS_PER_RANK:-1}   # more where a slot is one core and GPUs are not counted per slot
margin=60                                      # seconds before the time limit by which the run has saved and ended
# ----

job=${JOB_ID:?submit this script with qsub}
[[ ${SGE_TASK_ID:-undefined} == undefined ]] || job+=.$SGE_TASK_ID

# The scheduler runs a copy of this script, so it has to look for hpctrain's folder. Installing fills in the last place.
installed_in=''
take() { [[ -f $1/hpctrain && -f $1/scripts/lib/batch_job.sh ]] && root=$(cd "$1" && pwd); }
take_above() { [[ $1 ]] && take "$(dirname "$(realpath -m -- "$1")")/../$2"; }
submitted() {
  for pause in 0 1 2 4; do sleep $pause && qstat -j "$JOB_ID" && break; done | sed -n 's/^script_file: *//p'
}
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

# Open MPI starts a rank for each slot in this file.
awk -v n="$slots_per_rank" 'n !~ /^[1-9][0-9]*$/ || $2 % n { exit 1 } { $2 /= n; print }' \
  "${PE_HOSTFILE:?submit with a parallel environment, as in qsub -pe mpi 4}" >"$TMPDIR/ranks" || {
  echo "error: cannot divide these slots into ranks of $slots_per_rank: $(cut -d' ' -f1,2 "$PE_HOSTFILE" | xargs)" >&2
  echo "  Use a parallel environment that gives each host a multiple of slots_per_rank." >&2
  exit 69
}

# Once a limit has fired, a job on several hosts is not rescheduled, so the run ends before the job's or its queue's.
limit=$({ retry qstat -j "$JOB_ID" | grep '^hard.resource_list'; retry qstat -F h_rt,s_rt -q "$QUEUE@$(hostname)"; } |
  grep -oE '\b[hs]_rt=[^, ]+' | cut -d= -f2 | least_seconds)
[[ -n $limit ]] || note "qstat shows no time limit here. If the job has one, set runtime.time_limit below it."
export_deadline "${limit:+$((limit - SECONDS))}" "$margin"

# mpirun hands its whole environment to the other hosts, so GPUs that a prolog has named for this one go around it.
named_gpus=()
for name in CUDA_VISIBLE_DEVICES SGE_GPU; do
  [[ ! -v $name ]] || named_gpus+=("$name=${!name}")
  unset "$name"
done
launcher=(env "PE_HOSTFILE=$TMPDIR/ranks" mpirun --bind-to none)
# shellcheck disable=SC2016
((${#named_gpus[@]} == 0)) || launcher+=(sh -c '[ "$(hostname)" = "$0" ] || shift '${#named_gpus[@]}'; exec env "$@"'
  "$(hostname)" "${named_gpus[@]}")

note "job $job, $( ((${RESTARTED:-0})) && echo restarted || echo first attempt)"
if attempt "$job" "${RESTARTED:-0}" "$@"; then
  note "exit 99 has the job rescheduled, unless it was deleted"
  exit 99
fi
exit "$status"
