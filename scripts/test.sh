#!/bin/bash
# Installs what is missing, builds hpctrain with its tests, and runs them. No GPU is needed.
#
# usage: scripts/test.sh [--ci] [--clusters] [--pytorch] [CTEST_OPTION...]
#   --clusters   also test on Slurm and Grid Engine, started in private namespaces; needs root
#   --pytorch    install PyTorch in build/pytorch, if there is none, for the tests that need it
#   --ci         both of those, both back ends required, and warnings as errors; CI=true does the same
#   the rest go to CTest, as in: scripts/test.sh -L unit
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source scripts/lib/setup.sh
source scripts/lib/pytorch.sh

preset='test'
pytorch=false
[[ ${CI:-} != true ]] || preset=ci
while :; do
  case ${1:-} in
    -h | --help) show_usage scripts/test.sh && exit ;;
    --ci) preset=ci ;;
    --clusters) export HPCTRAIN_TEST_CLUSTERS=1 ;;
    --pytorch) pytorch=true ;;
    *) break ;;
  esac
  shift
done
if [[ $preset == ci ]]; then
  export CI=true HPCTRAIN_TEST_CLUSTERS=1
  pytorch=true
fi

if [[ ${HPCTRAIN_TEST_CLUSTERS:-} == 1 ]]; then
  ((EUID == 0)) || fail "the cluster tests make namespaces and start daemons: run this as root"
  install_scheduler_packages
fi
install_test_packages
if [[ $preset == ci ]]; then install_disassembler; fi
if $pytorch; then
  # The download goes on beside the build.
  install_pytorch "${test_modules[@]}" &
  download=$!
fi
stage Building build "$preset"
if $pytorch; then
  wait "$download"
  find_pytorch "${test_modules[@]}"
elif ! find_pytorch pytest; then
  say "No Python has PyTorch and pytest, so the tests that need them will be skipped. --pytorch installs one."
fi
stage Testing run_tests "$preset" "$@"
left_out "$preset"
