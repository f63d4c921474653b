#!/bin/bash
# Installs what is missing, builds hpctrain, shards Fashion-MNIST and trains config.ini.
#
# usage: scripts/demo.sh [--data-only | HPCTRAIN_OPTION...]
#   --data-only   stop once the shards are made
#   the rest go to hpctrain, as in: scripts/demo.sh --set train.epochs=1
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source scripts/lib/setup.sh
source scripts/lib/fashion_mnist.sh
source scripts/lib/train_here.sh

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  show_usage scripts/demo.sh
  exit
fi
install_build_packages
stage Building build release
stage Sharding shard_fashion_mnist
[[ " $* " == *" --data-only "* ]] || stage Training train_here config.ini runs/config "$@"
left_out release
