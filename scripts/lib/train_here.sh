# shellcheck shell=bash
# Trains on this machine's GPUs, or else on its CPUs. Needs setup.sh.

gpu_count() {
  local count visible
  count=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU ' || true)
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES#-1}"
    count=$((${#visible[@]} < count ? ${#visible[@]} : count))
  fi
  echo "$count"
}

# train_here CONFIG OUTPUT_FOLDER [HPCTRAIN_OPTION...]
train_here() {
  local config=$1 folder=$2 gpus devices ranks=8 options=()
  shift 2
  gpus=$(gpu_count)
  if ((gpus > 0)) && [[ $(left_out release) == *"CUDA back end"* ]]; then
    say "Training on the CPU, since the CUDA back end was left out"
    options+=(--set runtime.device=cpu)
    gpus=0
  fi
  # The most ranks that share a batch's 8 micro-batches evenly, each with a GPU or CPU of its own.
  devices=$((gpus > 0 ? gpus : $(cpu_count)))
  while ((ranks > devices)); do ranks=$((ranks / 2)); done

  if [[ -e $folder/model.safetensors && $* != *--fresh* && $* != *output.dir* ]]; then
    say "$folder holds a finished run, whose files --fresh moves aside"
    options+=(--fresh)
  fi
  # Open MPI counts cores, not hardware threads, and would pin each rank to one of them.
  local command=(mpirun -np "$ranks" --oversubscribe --bind-to none)
  ((EUID != 0)) || command+=(--allow-run-as-root)
  command+=(./hpctrain "$config" "${options[@]}" "$@")
  say "${command[*]}"
  "${command[@]}"
}
