#!/bin/bash
# launcher_test.sh RUN BUILD PROGRAM, where PROGRAM is gpu_conformance.
set -euo pipefail
run=("$1" --build "$2")
program=("$3" --gtest_filter=Kernels.ChevronsLaunch)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# expect STATUS TEXT COMMAND...
expect() {
  local status=0
  "${@:3}" >"$folder/output" 2>&1 || status=$?
  [[ $status == "$1" && $(<"$folder/output") == *"$2"* ]] && return
  echo "expected status $1 and '$2' from: ${*:3}; got status $status and:"
  cat "$folder/output"
  exit 1
}

expect 7 "a  b" "${run[@]}" -- sh -c 'echo "a  b"; exit 7'
expect 2 "unknown option --gpu" "${run[@]}" --gpu 2 -- true
expect 2 "no command" "${run[@]}" --gpus 2
expect 2 "has no simulator" "$1" --build "$folder" -- true
expect 86 "--memory takes a size" "${run[@]}" --memory lots -- "${program[@]}"
expect 86 "--busy takes indices" "${run[@]}" --busy 2 --gpus 2 -- "${program[@]}"
expect 1 "status 46" "${run[@]}" --busy 0 --exclusive --gpus 2 -- "${program[@]}"
expect 0 PASSED env CUDA_VISIBLE_DEVICES=5 "${run[@]}" --gpus 8 --trace "$folder/new trace" -- "${program[@]}"
expect 0 "" grep -qxE "$(uname -n) [0-9]+ 5" "$folder/new trace/contexts.txt"
