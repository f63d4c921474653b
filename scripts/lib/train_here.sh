# shellcheck shell=bash
# shellcheck disable=SC2154 # the script sets `root`
# Trains on this machine's GPUs, or else on its CPUs. A checkout builds first and works in its own root. An installed
# copy works in the working folder.

if [[ -e $root/CMakeLists.txt ]]; then
  cd "$root" || exit
  source scripts/lib/setup.sh
  installed='' program=./hpctrain
else
  # shellcheck source=scripts/lib/common.sh
  source "$root/scripts/lib/common.sh"
  # shellcheck source=scripts/lib/packages.sh
  source "$root/scripts/lib/packages.sh"
  installed=true program=$root/hpctrain
fi

# prepare CONFIG: leaves the program built, and the configuration in the working folder, since its paths start from it.
prepare() {
  if [[ ! $installed ]]; then
    install_build_packages
    stage Building build release
  elif [[ ! -w . ]]; then
    fail "cannot write to $PWD. Run this in a folder of your own, which gets the data and the results."
  elif [[ ! -e $1 ]]; then
    install -D -m 644 "$root/$1" "$1"
    say "Copied $1 here. It is yours to edit."
  elif [[ $(head -n 1 "$1") != "$(head -n 1 "$root/$1")" ]]; then
    fail "$PWD/$1 is not a copy of $root/$1. Run this in another folder."
  fi
}

gpu_count() {
  local count visible
  count=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU ' || true)
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES#-1}"
    count=$((${#visible[@]} < count ? ${#visible[@]} : count))
  fi
  echo "$count"
}

# Copies its input for as long as something reads the copy, and then only takes it.
outlast_reader() {
  trap '' HUP INT TERM
  cat 2>/dev/null || cat >/dev/null
}

# run_sheltered MPIRUN...: mpirun kills its ranks on Ctrl-C, TERM or a hang-up, and crashes when a pipe loses its
# reader. So it runs in a process group of its own, and gets USR1 instead, on which the ranks save and stop.
run_sheltered() {
  local launcher status=0 on_interrupt=USR1 output errors copiers=()
  exec {output}>&1 {errors}>&2
  if [[ -p /dev/fd/1 ]]; then exec {output}>&- {output}> >(outlast_reader) && copiers+=($!); fi
  if [[ /dev/fd/2 -ef /dev/fd/1 ]]; then
    exec {errors}>&- {errors}>&"$output"
  elif [[ -p /dev/fd/2 ]]; then
    exec {errors}>&- {errors}> >(outlast_reader >&2) && copiers+=($!)
  fi
  set -m
  "$@" </dev/null 1>&"$output" 2>&"$errors" &
  launcher=$!
  set +m
  exec {output}>&- {errors}>&-

  trap 'kill -USR1 "$launcher" 2>/dev/null || true' HUP TERM USR1 USR2
  # A second Ctrl-C does not wait for the save.
  trap 'kill "-$on_interrupt" "$launcher" 2>/dev/null || true; on_interrupt=TERM' INT
  trap 'kill -TSTP "$launcher"; kill -STOP $$; kill -CONT "$launcher"' TSTP
  # Each of those signals ends a wait early.
  while kill -0 "$launcher" 2>/dev/null; do wait "$launcher" || true; done
  wait "$launcher" || status=$?
  trap - HUP TERM USR1 USR2 INT TSTP
  ((${#copiers[@]} == 0)) || wait "${copiers[@]}" 2>/dev/null || true
  return "$status"
}

# train_here CONFIG OUTPUT_FOLDER [HPCTRAIN_OPTION...]
train_here() {
  local config=$1 folder=$2 gpus devices ranks=8 options=()
  shift 2
  gpus=$(gpu_count)
  if ((gpus > 0)) && [[ $("$program" --version) != *cuda* ]]; then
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
  command -v mpirun >/dev/null || fail "mpirun is not on PATH. Load the MPI that hpctrain was built with."
  command+=("$program" "$config" "${options[@]}" "$@")
  say "${command[*]}"
  run_sheltered "${command[@]}"
}
