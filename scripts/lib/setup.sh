# shellcheck shell=bash
# Packages and builds, for the scripts that set themselves up. They source this from the project's root.

# Paths relative to the root let a clone in another folder use this one's compiled files.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

say() {
  printf '==> %s\n' "$1"
}

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 1
}

# Prints the comment with which a script begins.
show_usage() {
  sed -n '1d; /^#/!q; s/^# \?//p' "$1"
}

# stage TITLE COMMAND...
stage() {
  local title=$1 start=$SECONDS
  shift
  say "$title"
  "$@"
  say "$title took $((SECONDS - start)) s"
}

# Installs those of the Debian packages that are missing. Where it cannot, it lists them and returns 1.
install_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  for package; do
    [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *" installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  if command -v apt-get >/dev/null && command -v "${apt[0]}" >/dev/null; then
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null && return 0
  fi
  printf 'warning: cannot install these Debian packages: %s\n' "${missing[*]}" >&2
  return 1
}

# Installs what every build needs, and any further packages named.
install_build_packages() {
  install_packages g++ cmake ninja-build ccache pkg-config libopenmpi-dev openmpi-bin libhdf5-dev libdnnl-dev \
    nlohmann-json3-dev libcli11-dev libfmt-dev libspdlog-dev librandom123-dev zlib1g-dev \
    libhwloc-dev libxxhash-dev libdeflate-dev libzstd-dev liblzf-dev "$@" && return 0
  local tool
  for tool in cmake ninja mpirun; do
    command -v "$tool" >/dev/null ||
      fail "$tool is missing. Have the packages above installed, or get the same software from modules or conda-forge."
  done
  say "Going on, in case they come from elsewhere"
}

install_test_packages() {
  install_build_packages libgtest-dev libgmock-dev librapidcheck-dev libboost-context-dev libbenchmark-dev \
    python3-pytest python3-numpy python3-h5py
}

# The cluster tests start daemons of their own. Unless the machine has a policy on starting the packages' stock ones,
# it gets one that says no for the length of the installation.
install_scheduler_packages() (
  policy=/usr/sbin/policy-rc.d
  if command -v dpkg >/dev/null && [[ ! -e $policy ]]; then
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$policy"
  fi
  install_packages slurmctld slurmd slurm-client munge gridengine-master gridengine-exec gridengine-client \
    iproute2 procps || fail "the cluster tests need the packages above"
)

# One job a CPU, as far as there is 1.5 GiB of memory for each.
job_count() {
  local bytes limit jobs cpus
  bytes=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) * 1024))
  limit=$(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  jobs=$((bytes / (1536 << 20)))
  cpus=$(cpu_count)
  echo $((jobs < 1 ? 1 : jobs < cpus ? jobs : cpus))
}

cpu_count() {
  env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc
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

# build PRESET [TARGET]
build() {
  configure "$1"
  cmake --build "build/$1" --target "${2:-all}" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}"
}

# run_tests PRESET [CTEST_OPTION...]
run_tests() {
  local folder=build/$1
  shift
  ctest --test-dir "$folder" --parallel "$(job_count)" --output-on-failure --no-tests=error "$@"
  # CTest counts a program as passed even if it skipped some of its tests.
  grep -hE '^(SKIPPED|\[  SKIPPED \] [A-Za-z])' "$folder/Testing/Temporary/LastTest.log" || true
}
