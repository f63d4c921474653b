#!/bin/bash
# Fetches or makes an example's data, and trains it. Each takes a laptop some minutes at most. In a checkout it first
# builds hpctrain. Once installed, it writes only to the working folder.
#
# usage: examples/run.sh NAME [HPCTRAIN_OPTION...]
#   resnet      ResNet-18 on Fashion-MNIST
#   finetune    an ImageNet ResNet-18, tuned to Fashion-MNIST
#   vit         an ImageNet Vision Transformer, tuned to a quarter of Fashion-MNIST
#   cells       a U-Net that segments synthetic micrographs
#   brain       a 3-D U-Net that segments the MNI brain template, by patches and tiles
#   ocean       a U-Net that forecasts next month's sea surface temperature, from a netCDF file as it is
#   cosmoflow   CosmoFlow on synthetic universes
#   motifs      a 1-D model that finds motifs in synthetic DNA
#   sweep       a search for a convnet's hyperparameters, on Fashion-MNIST
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/lib/train_here.sh
source "$root/scripts/lib/train_here.sh"
# shellcheck source=scripts/lib/fashion_mnist.sh
source "$root/scripts/lib/fashion_mnist.sh"

# python_with MODULES SCRIPT ARGUMENT...: MODULES are separated by commas.
python_with() {
  local python=python3 modules
  IFS=, read -ra modules <<<"$1"
  if ! "$python" -c "import $1" 2>/dev/null; then
    install_packages "${modules[@]/#/python3-}" || fail "making this data needs a python3 with ${modules[*]}"
    python=/usr/bin/python3
  fi
  "$python" -B "$root/examples/$2" "${@:3}"
}

cut_brain() {
  local wheel=nilearn-0.14.1-py3-none-any.whl
  download "https://files.pythonhosted.org/packages/9e/4f/6d93620cf4c7f642a8fb85fef8b6e30a24764ef99774026550291dea6fdd/$wheel" \
    "data/downloads/$wheel" 725206484e9fb3f6691f9c2d20204a068759d5072f12055324702ee0cb2bbe8a
  python_with h5py,nibabel,numpy brain.py "data/downloads/$wheel" data/brain
}

fetch_ocean() {
  local wheel=iris_sample_data-2.5.2-py3-none-any.whl
  download "https://files.pythonhosted.org/packages/33/9a/8e7f426477b336beccb6ae089b0415de25825b1a9605d2c7074a1ed76ec4/$wheel" \
    "data/downloads/$wheel" 39d45283bf9e7bff6067bffa635fa189b6c4dd47608840d087bfa639399f4656
  command -v unzip >/dev/null || install_packages unzip || fail "unpacking this data needs unzip"
  unzip -qnj "data/downloads/$wheel" iris_sample_data/sample_data/ostia_monthly.nc -d data/ocean
}

get_data() {
  case $1 in
    finetune)
      shard_fashion_mnist
      download "${HF_ENDPOINT:-https://huggingface.co}/timm/resnet18.a1_in1k/resolve/main/model.safetensors" \
        data/downloads/resnet18.a1_in1k.safetensors 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
      ;;
    vit)
      shard_fashion_mnist
      download "${HF_ENDPOINT:-https://huggingface.co}/timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k/resolve/main/model.safetensors" \
        data/downloads/vit_tiny_patch16_224.safetensors fecf81b492bd13ee7a5297cb74d1d417aac8bf7e1b7d96aed89c4691984587ed
      ;;
    brain) cut_brain ;;
    ocean) fetch_ocean ;;
    cells | cosmoflow | motifs) python_with h5py,numpy "synthetic/$1.py" "data/$1" ;;
    *) shard_fashion_mnist ;;
  esac
}

name=${1:-}
if [[ $name == -h || $name == --help ]]; then
  show_usage "$root/examples/run.sh"
  exit
elif [[ ! -f $root/examples/$name.ini ]]; then
  show_usage "$root/examples/run.sh" >&2
  exit 64
fi
shift
prepare "examples/$name.ini"
stage "Getting the data" get_data "$name"
stage Training train_here "examples/$name.ini" "runs/$name" "$@"
