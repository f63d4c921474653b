#!/bin/bash
# Builds hpctrain, sets PyTorch up, trains the same models with both in turns, and prints the ratios.
# On two cores it measures for about a quarter of an hour. Keep the machine idle meanwhile.
#
# usage: benchmarks/compare.sh [--build DIR] [OPTION...]
#   --build DIR             use this build with tests as it is (default: build the test preset)
#   --workloads NAME...     of convnet, resnet18, cosmoflow, vit, convnext, segresnet, and unet2d-SEED and unet3d-SEED
#                           for any seed; with --gpu, of resnet50, cosmoflow, unet and vit
#   --precisions NAME...    of bf16 and fp32 (default: both if the CPU has bf16; with --gpu, bf16)
#   --rounds N              how many turns each takes (default: 3)
#   --gpu                   on one GPU, at full size; HPCTRAIN_PYTORCH may name a Python whose PyTorch has CUDA
#   --profiles DIR          with --gpu, keep the tables of --profile there
#   --eager                 leave torch.compile out, which takes most of the time
#   --tiny                  only try the comparison, at tiny sizes
#   --simulate              only try --gpu, on the simulator
set -euo pipefail
called_from=$PWD
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
root=$PWD
source scripts/lib/setup.sh
source scripts/lib/pytorch.sh

has_build=false on_gpu=false target=comparison
for option; do
  case $option in
    -h | --help) show_usage benchmarks/compare.sh && exit ;;
    --build | --build=*) has_build=true ;;
    --gpu) on_gpu=true ;;
    --simulate) on_gpu=false target=all ;;
  esac
done

if ! $has_build; then
  install_test_packages
  stage Building build test "$target"
  set -- --build "$root/build/test" "$@"
fi
install_pytorch numpy
if $on_gpu && ! "$HPCTRAIN_PYTORCH" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
  fail "the PyTorch of $HPCTRAIN_PYTORCH finds no GPU. Run this beside one, with HPCTRAIN_PYTORCH set to a build for CUDA."
fi

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
cd "$called_from"
exec "$HPCTRAIN_PYTORCH" "$root/benchmarks/compare.py" "$@"
