#!/bin/bash
# Runs everything that needs a real GPU, and writes the results to one folder.
set -euo pipefail

usage() {
  cat <<END
usage: $0 [--build DIR] [--output DIR] [--simulate] [--brief]
  --build DIR   a build with tests, or a kit from scripts/pack-kit.sh (default: the kit that this script is in,
                or else build the test preset)
  --output DIR  the results folder (default: gpu-check-DATE)
  --simulate    try this script on the simulator's GPU, which shows nothing about a real one
  --brief       run only a little of each step, to show that all of them start
END
}

root=$(dirname "$(dirname "$(realpath "$0")")")
build=
results=gpu-check-$(date +%Y%m%d-%H%M%S)
simulate=false
brief=false
while [[ $# -gt 0 ]]; do
  case $1 in
    --build) build=$(realpath -e -- "${2:?--build needs a folder}") && shift ;;
    --output) results=${2:?--output needs a folder} && shift ;;
    --simulate) simulate=true ;;
    --brief) brief=true ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 64 ;;
  esac
  shift
done
mkdir -p -- "$results"
results=$(realpath -- "$results")
if [[ -e $results/summary.txt ]]; then
  echo "error: $results holds an earlier check: name another folder with --output" >&2
  exit 74
fi
cd "$root"
source scripts/lib/setup.sh
source scripts/lib/pytorch.sh

if [[ -z $build && -d libexec ]]; then
  build=$root
elif [[ -z $build ]]; then
  cmake --preset test -DHPCTRAIN_CUDA=ON
  cmake --build --preset test
  build=$root/build/test
fi

# The first python3 on PATH is often an environment that lacks what the system's has, or the other way round.
python=python3
while read -r candidate; do
  if "$candidate" -c 'import h5py, numpy' 2>/dev/null; then python=$candidate && break; fi
done < <(type -ap python3)

python_has() {
  "$python" -c "import $1" 2>/dev/null
}

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HPCTRAIN_BUILD=$build
if [[ -d $build/libexec ]]; then
  export PATH=$build/bin:$PATH
  python_has pytest || export PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH}
  # A kit was linked elsewhere, and here NVIDIA's libraries may be only the wheels that PyTorch brought.
  wheels=$("$python" -c 'import glob, nvidia
print(*(lib for folder in nvidia.__path__ for lib in glob.glob(folder + "/*/lib")), sep=":")' 2>/dev/null) || wheels=
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${wheels:+$wheels:}${CUDA_HOME:-/usr/local/cuda}/lib64
  # The simulator plans with the real cuDNN, which need not be where it was when the kit was built.
  cudnn=$(ldd "$build/libexec/hpctrain" | awk '/libcudnn\.so.* => \//{print $3}')
  [[ -z $cudnn ]] || export GPUSIM_CUDNN=$cudnn
fi
on_gpu=()
if $simulate; then
  on_gpu=(tests/gpusim/run --build "$build" --gpus 1 --)
  unset HPCTRAIN_TEST_GPU
else
  export HPCTRAIN_TEST_GPU=real
fi

report() {
  printf '%-8s%-18s%s\n' "$@" | tee -a "$results/summary.txt"
}

# Ten minutes, less the time for ending a step.
deadline=$((SECONDS + 590))

# step NAME SECONDS COMMAND...: runs it for at most that long, with its output in NAME.log.
step() {
  local name=$1 limit=$2 start=$SECONDS status=0
  shift 2
  if $simulate; then
    limit=$((limit * 5))
  elif ((start >= deadline)); then
    report failed "$name" "not started: the ten minutes were up"
    return
  elif ((start + limit > deadline)); then
    limit=$((deadline - start))
  fi
  timeout --kill-after 10 "$limit" "$@" >"$results/$name.log" 2>&1 </dev/null || status=$?
  case $status in
    0) report passed "$name" "$((SECONDS - start))s" ;;
    124) report failed "$name" "not finished in ${limit}s; see $name.log" ;;
    *) report failed "$name" "exit $status after $((SECONDS - start))s; see $name.log" ;;
  esac
}

# The path of a program of the build; if there is none, a path that will fail by name.
program() {
  # The simulator's state folders come and go, which would make find fail.
  find "$build" \( -name libexec -o -name 'state.*' \) -prune -o -type f -name "$1" -print -quit | grep . || echo "$build/$1"
}

# gtest_step NAME SECONDS PROGRAM FEW: under --brief only the tests that match FEW.
gtest_step() {
  local filter='*'
  if $brief; then filter=$4; fi
  step "$1" "$2" "${on_gpu[@]}" "$(program "$3")" "--gtest_filter=$filter"
}

# pytest_step NAME SECONDS PYTHON KEYWORDS FEW FILE...: under --brief the tests must also match FEW.
pytest_step() {
  local keywords=$4
  if $brief; then keywords="($4) and $5"; fi
  step "$1" "$2" "$3" -m pytest "${@:6}" -k "$keywords"
}

describe_device() {
  if $simulate; then
    report skipped nvidia-smi "the GPU is simulated"
  else
    step nvidia-smi 20 nvidia-smi -q
  fi
  step device 30 "${on_gpu[@]}" "$(program describe_gpu)"
  grep '^{' "$results/device.log" >"$results/device.json" || rm "$results/device.json"
}

check_under_sanitizer() {
  if $simulate; then
    report skipped sanitizer "the GPU is simulated"
  elif ! command -v compute-sanitizer >/dev/null; then
    report skipped sanitizer "compute-sanitizer is not on PATH"
  else
    # One test asks for too much memory on purpose. FullGrids runs only our own kernels.
    local sanitizer=(compute-sanitizer --error-exitcode 1 --target-processes all --report-api-errors no)
    step memcheck 120 "${sanitizer[@]}" "$(program cuda_operator_tests)"
    step racecheck 60 "${sanitizer[@]}" --tool racecheck "$(program cuda_kernel_tests)" '--gtest_filter=FullGrids*'
  fi
}

# numpy_step and pytorch_step NAME SECONDS KEYWORDS FEW FILE...: a pytest_step, if a Python has what it needs.
numpy_step() {
  if python_has 'h5py, numpy, pytest'; then
    pytest_step "$1" "$2" "$python" "${@:3}"
  else
    report skipped "$1" "python3 lacks pytest, numpy or h5py"
  fi
}

pytorch_step() {
  if find_pytorch pytest; then
    pytest_step "$1" "$2" "$HPCTRAIN_PYTORCH" "${@:3}"
  else
    report skipped "$1" "no Python has PyTorch and pytest; HPCTRAIN_PYTORCH may name one"
  fi
}

train() {
  local config=config.ini settings=(--set runtime.device=cuda --set "output.dir=$results/run") data
  if $simulate || $brief; then settings+=(--set train.max_steps=3); fi
  if ! compgen -G "$(sed -n 's/^train *= *\([^ ]*\).*/\1/p' "$config")" >/dev/null; then
    if ! python_has 'h5py, numpy'; then
      for name in check train; do
        report skipped "$name" "$config has no data, and python3 lacks numpy or h5py to make some"
      done
      return
    fi
    data=$(mktemp -d)
    step synthetic-data 30 "$python" scripts/synthetic_shards.py "$data"
    settings+=(--set "data.train=$data/train.h5" --set "data.validation=$data/validation.h5")
  fi
  if $brief; then settings+=(--set train.batch=16 --set data.validation=none); fi
  step check 90 "${on_gpu[@]}" "$build/hpctrain" check "$config" "${settings[@]}"
  if grep -q 'left out' "$results/check.log"; then report skipped comparison "some was left out; see check.log"; fi
  step train 60 "${on_gpu[@]}" "$build/hpctrain" "$config" "${settings[@]}"
  if [[ -n ${data:-} ]]; then rm -r -- "$data"; fi
}

# compare NAME SECONDS PYTORCH OPTION...: one round of the GPU workloads, beside PyTorch unless that is empty.
compare() {
  local mode=(--gpu)
  if $simulate; then mode=(--simulate); fi
  if $brief; then mode+=(--tiny --workloads cosmoflow); fi
  if python_has 'h5py, numpy'; then
    step "$1" "$2" env HPCTRAIN_PYTORCH="$3" "$python" benchmarks/compare.py --build "$build" --rounds 1 "${@:4}" "${mode[@]}"
  else
    report skipped "$1" "python3 lacks numpy or h5py"
  fi
}

# torch.compile takes minutes, so it is left to benchmarks/compare.sh.
compare_with_pytorch() {
  if find_pytorch && { $simulate || "$HPCTRAIN_PYTORCH" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; }; then
    compare pytorch-speed 180 "$HPCTRAIN_PYTORCH" --eager
  else
    report skipped pytorch-speed "no Python has a PyTorch that finds the GPU; HPCTRAIN_PYTORCH may name one"
  fi
}

# The most valuable steps come first, in case the time runs out.
tests=tests/end_to_end
describe_device
train
gtest_step conformance 30 gpu_conformance '*'
gtest_step operators 90 cuda_operator_tests 'ClipAndCheck.Halts*'
gtest_step kernels 90 cuda_kernel_tests 'FullGrids.Lamb*'
numpy_step attention 60 on_any_gpu cpu $tests/test_fused_attention.py
pytorch_step fp16 60 'follows_its_weights or predict_anywhere' predict $tests/test_fp16.py
pytorch_step imported 90 'cuda or family' resumes $tests/test_{imports,import_ops}.py
numpy_step tiles 40 'cuda and blended' scores $tests/test_tiles.py
compare speed 150 '' --profiles "$results"
numpy_step parity 90 cuda mlp $tests/test_{parity,draws}.py
numpy_step replay 40 test_replay_equals_eager one-rank $tests/test_graphs.py
numpy_step profile 40 cuda None $tests/test_profile.py
numpy_step no-false-alarm 60 'no_alarm and not fault' convnet $tests/test_gpu_check.py
pytorch_step pytorch 120 cuda random_graphs $tests/test_random_graphs.py
check_under_sanitizer
compare_with_pytorch

count() {
  grep -c "^$1" "$results/summary.txt" || true
}
failures=$(count failed)
totals="$(count passed) passed, $failures failed, $(count skipped) skipped"
if $simulate; then totals+=", all under the simulator"; fi
if $brief; then totals+=", and each only in part"; fi
echo "$totals" | tee -a "$results/summary.txt"
echo "results: $results"
[[ $failures -eq 0 ]]
