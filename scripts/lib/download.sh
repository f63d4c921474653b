# shellcheck shell=bash
# Needs common.sh and packages.sh.

# download ADDRESS FILE SHA256
download() {
  local address=$1 file=$2 sum=$3
  sha256sum --check --status <<<"$sum  $file" 2>/dev/null && return
  command -v curl >/dev/null || install_packages curl ca-certificates || fail "curl is needed to download $address"
  say "Downloading $address"
  curl --fail --silent --show-error --location --retry 3 --connect-timeout 30 --create-dirs --output "$file" "$address" ||
    fail "cannot download $address. Fetch it on another machine, save it as $PWD/$file, and run this again."
  sha256sum --check --status <<<"$sum  $file" || fail "$file has the wrong SHA-256 sum"
}
