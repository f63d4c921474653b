# shellcheck shell=bash
# Debian packages. Needs common.sh.

# Whether an environment made from environment.yml is active. Many shells start in another, such as conda's base.
in_conda_environment() {
  [[ -n ${CONDA_PREFIX:-} && -x $CONDA_PREFIX/bin/mpirun && -e $CONDA_PREFIX/include/hdf5.h ]]
}

# Only a checkout asks for sudo: whoever runs an installed copy is seldom the machine's owner.
may_use_apt() {
  command -v apt-get >/dev/null || return 1
  ((EUID != 0)) || return 0
  ! in_conda_environment && [[ -z ${installed:-} ]] && command -v sudo >/dev/null
}

# Installs those of the Debian packages that are missing. Where it cannot, it lists them and returns 1.
install_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  for package; do
    [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *" installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  if may_use_apt; then
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" >/dev/null && return 0
  fi
  printf 'warning: cannot install these Debian packages: %s\n' "${missing[*]}" >&2
  return 1
}

# Installs what every build needs, and any further packages named.
install_build_packages() {
  if in_conda_environment; then
    say "Building with the conda environment $CONDA_PREFIX"
    return
  fi
  install_packages g++ cmake ninja-build ccache pkg-config libopenmpi-dev openmpi-bin libhdf5-dev libdnnl-dev \
    nlohmann-json3-dev libcli11-dev libfmt-dev libspdlog-dev zlib1g-dev libzip-dev \
    libhwloc-dev libxxhash-dev libdeflate-dev libzstd-dev liblzf-dev libblosc-dev liblz4-dev libnetcdf-dev \
    libonnx-dev libprotobuf-dev protobuf-compiler "$@" && return 0
  local tool
  for tool in cmake ninja mpirun; do
    command -v "$tool" >/dev/null ||
      fail "$tool is missing. Have the packages above installed, or see docs/installing.md for conda-forge and modules."
  done
  say "Going on, in case they come from elsewhere"
}

install_test_packages() {
  install_build_packages libgtest-dev libgmock-dev librapidcheck-dev libboost-context-dev libbenchmark-dev \
    python3-pytest python3-numpy python3-h5py python3-netcdf4
  # For the test of the module file. Installing it would remove Lmod, which serves as well.
  in_conda_environment || [[ -n ${LMOD_CMD:-} ]] || install_packages environment-modules || true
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

# For the test that reads the kernels' machine code. The smaller CUDA toolkits come without these.
install_disassembler() {
  { command -v cuobjdump && command -v nvdisasm; } >/dev/null || [[ -d build/disassembler ]] && return 0
  install_packages python3-pip &&
    /usr/bin/python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
      --target build/disassembler nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-nvdisasm==13.5.76
}

install_style_packages() {
  install_packages git clang-format-14 shellcheck python3-venv
}

install_tidy_packages() {
  install_packages git clang-14 clang-tidy-14 libclang-14-dev llvm-14-dev libomp-14-dev
}
