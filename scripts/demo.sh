#!/bin/bash
# Shards Fashion-MNIST and trains config.ini. In a checkout it first installs what is missing and builds hpctrain.
# Once installed, it writes only to the working folder.
#
# usage: scripts/demo.sh [--data-only | HPCTRAIN_OPTION...]
#   --data-only   stop once the shards are made
#   the rest go to hpctrain, as in: scripts/demo.sh --set train.epochs=1
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/lib/train_here.sh
source "$root/scripts/lib/train_here.sh"
# shellcheck source=scripts/lib/fashion_mnist.sh
source "$root/scripts/lib/fashion_mnist.sh"

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  show_usage "$root/scripts/demo.sh"
  exit
fi
prepare config.ini
stage Sharding shard_fashion_mnist
[[ " $* " == *" --data-only "* ]] || stage Training train_here config.ini runs/config "$@"
[[ $installed ]] || left_out release
