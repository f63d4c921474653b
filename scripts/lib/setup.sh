# shellcheck shell=bash
# Builds, for the scripts that set themselves up. They source this from the project's root.
source scripts/lib/common.sh
source scripts/lib/packages.sh

# Paths relative to the root let a clone in another folder use this one's compiled files.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

# One job a CPU, as far as there is 1.5 GiB of memory for each. A script that compiles in several stages at once says
# how many, in HPCTRAIN_COMPILING_STAGES.
job_count() {
  local bytes limit jobs cpus
  bytes=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) * 1024))
  limit=$(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  jobs=$((bytes / (1536 << 20) / ${HPCTRAIN_COMPILING_STAGES:-1}))
  cpus=$(cpu_count)
  echo $((jobs < 1 ? 1 : jobs < cpus ? jobs : cpus))
}

# configure PRESET
configure() {
  mkdir -p "build/$1"
  cmake --preset "$1" >"build/$1/configure.log" || {
    cat "build/$1/configure.log"
    fail "CMake could not configure the $1 preset"
  }
  left_out "$1"
}

# Prints what the preset's build lacks, and why.
left_out() {
  sed -n 's/^-- \(Left out: \)/==> \1/p' "build/$1/configure.log"
}

# build PRESET [TARGET...]
build() {
  local preset=$1 command
  shift
  configure "$preset"
  command=(cmake --build "build/$preset" --target "${@:-all}" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}")
  if [[ -t 1 ]]; then
    "${command[@]}"
  else
    # Ninja's one line of progress would become a line for each file.
    "${command[@]}" | sed -uE '/^\[[0-9]+\/[0-9]+\] /d'
  fi
}

# run_tests PRESET [CTEST_OPTION...]
run_tests() {
  local folder=build/$1
  shift
  # Many tests wait for a deadline or a scheduler, so one more runs than there are CPUs.
  ctest --test-dir "$folder" --parallel "$(($(job_count) + 1))" --output-on-failure --no-tests=error "$@"
  # CTest counts a program as passed even if it skipped some of its tests.
  grep -hE '^(SKIPPED|\[  SKIPPED \] [A-Za-z])' "$folder/Testing/Temporary/LastTest.log" || true
}
