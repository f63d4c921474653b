# shellcheck shell=bash
# A Python with PyTorch, for the tests and the benchmarks. Source this after setup.sh, from the project's root.

pytorch_home=$PWD/build/pytorch
# What the tests import besides PyTorch.
# shellcheck disable=SC2034  # The scripts that source this read it.
test_modules=(pytest huggingface_hub onnxruntime tensorboard)

# has_pytorch PYTHON [MODULE...]
has_pytorch() {
  "$1" -c 'import importlib, sys; list(map(importlib.import_module, sys.argv[1:]))' \
    "${@:2}" h5py safetensors torch torchvision 2>/dev/null
}

# find_pytorch [MODULE...]: exports HPCTRAIN_PYTORCH, a Python that has PyTorch and the modules, or returns 1.
# If that variable is already set, no other Python is tried.
find_pytorch() {
  local python candidates
  if [[ -n ${HPCTRAIN_PYTORCH:-} ]]; then
    has_pytorch "$HPCTRAIN_PYTORCH" "$@" ||
      fail "HPCTRAIN_PYTORCH=$HPCTRAIN_PYTORCH is not a Python with all of: torch torchvision h5py safetensors $*"
    HPCTRAIN_PYTORCH=$(realpath --no-symlinks "$(command -v "$HPCTRAIN_PYTORCH")")
    export HPCTRAIN_PYTORCH
    return 0
  fi
  mapfile -t candidates < <(type -ap python3)
  for python in "$pytorch_home/bin/python" "${candidates[@]}"; do
    if has_pytorch "$python" "$@"; then
      export HPCTRAIN_PYTORCH=$python
      return 0
    fi
  done
  return 1
}

# conda-forge comes first because it has a build for CPUs. PyPI's brings several gigabytes of CUDA libraries.
make_pytorch_home() {
  local conda packages=(torchvision h5py safetensors pytest huggingface_hub onnxruntime protobuf absl-py)
  local into=(--yes --quiet --prefix "$pytorch_home" --override-channels --channel conda-forge)
  for conda in micromamba mamba conda; do
    command -v "$conda" >/dev/null || continue
    rm -rf "$pytorch_home"
    # TensorBoard's reader needs only protobuf and absl-py. The gRPC of its server would bring an older PyTorch.
    "$conda" create "${into[@]}" python=3.12 pytorch-cpu "${packages[@]}" >/dev/null &&
      "$conda" install "${into[@]}" --no-deps tensorboard >/dev/null && return 0
  done
  rm -rf "$pytorch_home"
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  python3 -m venv "$pytorch_home" &&
    "$pytorch_home/bin/pip" install --quiet --disable-pip-version-check torch tensorboard "${packages[@]}"
}

# install_pytorch [MODULE...]: as find_pytorch, but if there is none it makes one in build/pytorch.
install_pytorch() {
  find_pytorch "$@" && return 0
  say "Installing PyTorch in build/pytorch"
  mkdir -p build
  make_pytorch_home && find_pytorch "$@" && return 0
  fail "cannot install PyTorch. Set HPCTRAIN_PYTORCH to a Python with all of: torch torchvision h5py safetensors $*"
}
