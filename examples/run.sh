#!/bin/bash
# Builds hpctrain, fetches or makes an example's data, and trains it. Each takes a laptop some minutes at most.
#
# usage: examples/run.sh NAME [HPCTRAIN_OPTION...]
#   resnet      ResNet-18 on Fashion-MNIST
#   finetune    an ImageNet ResNet-18, tuned to Fashion-MNIST
#   cells       a U-Net that segments synthetic micrographs
#   cosmoflow   CosmoFlow on synthetic universes
#   motifs      a 1-D model that finds motifs in synthetic DNA
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source scripts/lib/setup.sh
source scripts/lib/fashion_mnist.sh
source scripts/lib/train_here.sh

synthesise() {
  local python=python3
  if ! "$python" -c 'import h5py, numpy' 2>/dev/null; then
    install_packages python3-h5py python3-numpy || fail "making this data needs a python3 with h5py and numpy"
    python=/usr/bin/python3
  fi
  "$python" "examples/synthetic/$1.py" "data/$1"
}

get_data() {
  case $1 in
    resnet) shard_fashion_mnist ;;
    finetune)
      shard_fashion_mnist
      download "${HF_ENDPOINT:-https://huggingface.co}/timm/resnet18.a1_in1k/resolve/main/model.safetensors" \
        data/downloads/resnet18.a1_in1k.safetensors 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
      ;;
    *) synthesise "$1" ;;
  esac
}

name=${1:-}
if [[ $name == -h || $name == --help ]]; then
  show_usage examples/run.sh
  exit
elif [[ ! -f examples/$name.ini ]]; then
  show_usage examples/run.sh >&2
  exit 64
fi
shift
install_build_packages
stage Building build release
stage "Getting the data" get_data "$name"
stage Training train_here "examples/$name.ini" "runs/$name" "$@"
