#!/bin/bash
# Installs what is missing, builds hpctrain with its tests, and runs them. No GPU is needed.
#
# usage: scripts/test.sh [--ci] [CTEST_OPTION...]
#   --ci   require both back ends, and treat warnings as errors; CI=true does the same
#   the rest go to CTest, as in: scripts/test.sh -L unit
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source scripts/lib/setup.sh

preset='test'
[[ ${CI:-} != true ]] || preset=ci
case ${1:-} in
  -h | --help) show_usage scripts/test.sh && exit ;;
  --ci) preset=ci && shift ;;
esac

install_test_packages
stage Building build "$preset"
stage Testing run_tests "$preset" "$@"
left_out "$preset"
