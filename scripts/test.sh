#!/bin/bash
# Installs what is missing, builds hpctrain with its tests, and runs them. No GPU is needed.
#
# usage: scripts/test.sh [--ci] [--clusters] [CTEST_OPTION...]
#   --clusters   also test on Slurm and Grid Engine, started in private namespaces; needs root
#   --ci         --clusters, both back ends required, and warnings as errors; CI=true does the same
#   the rest go to CTest, as in: scripts/test.sh -L unit
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source scripts/lib/setup.sh

preset='test'
[[ ${CI:-} != true ]] || preset=ci
while :; do
  case ${1:-} in
    -h | --help) show_usage scripts/test.sh && exit ;;
    --ci) preset=ci ;;
    --clusters) export HPCTRAIN_TEST_CLUSTERS=1 ;;
    *) break ;;
  esac
  shift
done
[[ $preset != ci ]] || export HPCTRAIN_TEST_CLUSTERS=1

if [[ ${HPCTRAIN_TEST_CLUSTERS:-} == 1 ]]; then
  ((EUID == 0)) || fail "the cluster tests make namespaces and start daemons: run this as root"
  install_scheduler_packages
fi
install_test_packages
stage Building build "$preset"
stage Testing run_tests "$preset" "$@"
left_out "$preset"
