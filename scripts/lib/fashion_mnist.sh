# shellcheck shell=bash
# Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research; MIT licence) as HDF5 shards. Needs train_here.sh.
# shellcheck source=scripts/lib/download.sh disable=SC2154 # the script sets `root`
source "$root/scripts/lib/download.sh"

# The sums are of the official files. Debian's are compressed anew, and apt has checked those.
download_fashion_mnist() {
  local folder=$1 sum name
  local address=https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion
  while read -r sum name; do
    download "$address/$name" "$folder/$name" "$sum"
  done <<'SUMS'
3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84 train-images-idx3-ubyte.gz
a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845 train-labels-idx1-ubyte.gz
346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073 t10k-images-idx3-ubyte.gz
67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5 t10k-labels-idx1-ubyte.gz
SUMS
}

shard_fashion_mnist() {
  local shards=data/fashion-mnist source=/usr/share/datasets/fashion-mnist split
  local present=("$shards"/{train,test}-00[0-7].h5)
  if ((${#present[@]} == 16)); then
    say "The shards are already in $shards"
    return
  fi
  [[ -r $source/train-images-idx3-ubyte.gz ]] || install_packages dataset-fashion-mnist || {
    source=data/downloads
    download_fashion_mnist "$source"
  }
  # Packed aside, so that an interrupted run leaves nothing that looks like a whole set.
  rm -rf "$shards.partial"
  mkdir -p "$shards" "$shards.partial"
  for split in train:train t10k:test; do
    "$root/hpctrain" pack --inputs "$source/${split%:*}-images-idx3-ubyte.gz" \
      --targets "$source/${split%:*}-labels-idx1-ubyte.gz" --output "$shards.partial/${split#*:}" --shards 8
  done
  mv "$shards.partial"/*.h5 "$shards"
  rm -r "$shards.partial"
  say "The shards are in $shards"
}
