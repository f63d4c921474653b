#!/bin/bash
# Checks every tracked file, after installing the tools.
#
# usage: scripts/lint.sh [style | tidy]
#   style   only clang-format, shellcheck, ruff and mypy, which take seconds
#   tidy    only clang-tidy and the search for missing includes, which need the CUDA toolkit
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source scripts/lib/setup.sh

# check PATTERN... -- COMMAND...: runs the command on the tracked files that match.
check() {
  local patterns=() files=() file
  while [[ $1 != -- ]]; do
    patterns+=("$1")
    shift
  done
  shift
  while IFS= read -rd '' file; do
    [[ ! -e $file ]] || files+=("$file")
  done < <(git ls-files -z -- "${patterns[@]}")
  ((${#files[@]})) || fail "git knows of no ${patterns[0]} files here"
  "$@" "${files[@]}"
}

check_style() {
  local tools=build/lint-tools/bin scripts
  install_style_packages
  [[ -x $tools/pip ]] || /usr/bin/python3 -m venv build/lint-tools
  "$tools/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 numpy==2.4.6

  check '*.cpp' '*.hpp' '*.cu' '*.cuh' '*.h' -- clang-format-14 --dry-run --Werror
  mapfile -t scripts < <(git grep -lE '^#!.*[/ ](ba)?sh$' -- ':!*.md' ':!*.py')
  check '*.sh' "${scripts[@]}" -- shellcheck --external-sources
  check '*.py' -- "$tools/ruff" check
  check '*.py' -- "$tools/ruff" format --check
  check '*.py' ':!tests/' -- "$tools/mypy" --strict
}

check_tidy() {
  install_test_packages
  install_tidy_packages
  configure lint
  /usr/bin/python3 scripts/lib/tidy.py --jobs "$(job_count)" build/lint
}

case ${1:-} in
  style) stage "Checking style" check_style ;;
  tidy) stage clang-tidy check_tidy ;;
  "")
    stage "Checking style" check_style
    stage clang-tidy check_tidy
    ;;
  -h | --help) show_usage scripts/lint.sh ;;
  *) show_usage scripts/lint.sh >&2 && exit 64 ;;
esac
