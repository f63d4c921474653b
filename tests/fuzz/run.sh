#!/bin/bash
# Builds the fuzz targets with clang's libFuzzer and the sanitizers, and runs each.
#
# usage: tests/fuzz/run.sh [SECONDS [TARGET...]]
#   SECONDS      for each target; 30 by default
#   TARGET       a folder of tests/fuzz/corpus; all by default
#   FUZZ_BUILD   the build folder, which also gets the grown corpora and any crash; build/fuzz by default
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.."
source scripts/lib/setup.sh

[[ ${1:-30} =~ ^[1-9][0-9]*$ ]] || { show_usage tests/fuzz/run.sh >&2 && exit 64; }
seconds=${1:-30}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(ls tests/fuzz/corpus)
folder=${FUZZ_BUILD:-build/fuzz}

install_test_packages
install_packages clang-14 libclang-rt-14-dev libomp-14-dev
cmake --preset sanitize -B "$folder" -DHPCTRAIN_FUZZ=ON -DHPCTRAIN_CUDA=OFF -DHPCTRAIN_WERROR=OFF \
  -DCMAKE_CXX_COMPILER=clang++-14 -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link
cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" --target "${targets[@]/#/fuzz_}"
for target in "${targets[@]}"; do
  mkdir -p "$folder/corpus/$target"
  "$folder/tests/fuzz/fuzz_$target" -max_total_time="$seconds" -timeout=10 -malloc_limit_mb=256 \
    -artifact_prefix="$folder/$target-" "$folder/corpus/$target" "tests/fuzz/corpus/$target"
done
