# shellcheck shell=bash
# What every script uses.

# In a subshell, so that a pipe without a reader ends only that.
say() {
  (printf '==> %s\n' "$1") 2>/dev/null || true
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

cpu_count() {
  env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc
}
