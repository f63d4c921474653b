#!/bin/bash
# Installs what is missing, builds hpctrain, shards Fashion-MNIST and trains config.ini.
#
# usage: scripts/demo.sh [--data-only | HPCTRAIN_OPTION...]
#   --data-only   stop once the shards are made
#   the rest go to hpctrain, as in: scripts/demo.sh --set train.epochs=1
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source scripts/lib/setup.sh
source scripts/lib/fashion_mnist.sh

gpu_count() {
  local count visible
  count=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU ' || true)
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES#-1}"
    count=$((${#visible[@]} < count ? ${#visible[@]} : count))
  fi
  echo "$count"
}

train() {
  local gpus devices ranks=8 options=()
  gpus=$(gpu_count)
  if ((gpus > 0)) && [[ $(left_out release) == *"CUDA back end"* ]]; then
    say "Training on the CPU, since the CUDA back end was left out"
    options+=(--set runtime.device=cpu)
    gpus=0
  fi
  # The most ranks that share config.ini's 8 micro-batches evenly, each with a GPU or CPU of its own.
  devices=$((gpus > 0 ? gpus : $(cpu_count)))
  while ((ranks > devices)); do ranks=$((ranks / 2)); done

  if [[ -e runs/config/model.safetensors && $* != *--fresh* && $* != *output.dir* ]]; then
    say "runs/config holds a finished run, whose files --fresh moves aside"
    options+=(--fresh)
  fi
  # Open MPI counts cores, not hardware threads, and would pin each rank to one of them.
  local command=(mpirun -np "$ranks" --oversubscribe --bind-to none)
  ((EUID != 0)) || command+=(--allow-run-as-root)
  command+=(./hpctrain config.ini "${options[@]}" "$@")
  say "${command[*]}"
  "${command[@]}"
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  show_usage scripts/demo.sh
  exit
fi
install_build_packages
stage Building build release
stage Sharding shard_fashion_mnist
[[ " $* " == *" --data-only "* ]] || stage Training train "$@"
left_out release
