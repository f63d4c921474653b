# shellcheck shell=bash
# Stages that run in the background. Source this after setup.sh, from the project's root. It takes the EXIT trap.

declare -A stage_pids=() stage_titles=()

# begin NAME TITLE NICENESS COMMAND...: starts a stage. Its output goes to build/logs/NAME.log, and is shown if it fails.
begin() {
  local name=$1 title=$2 niceness=$3 log=build/logs/$1.log
  shift 3
  mkdir -p build/logs
  say "$title, in the background"
  # With job control the stage gets a process group of its own, through which all of it can be ended.
  set -m
  (
    renice -n "$niceness" -p "$BASHPID" >/dev/null
    TIMEFORMAT="==> $title took %0R s, and %0U s + %0S s of CPU time"
    # The command is waited for, since as a condition it would run without `set -e`.
    time {
      "$@" >"$log" 2>&1 &
      wait $! && status=0 || status=$?
    }
    if ((status != 0)); then
      cat "$log" >&2
      fail "$title failed"
    fi
  ) </dev/null &
  set +m
  stage_pids[$name]=$!
  stage_titles[$name]=$title
}

# finish NAME...: waits for those stages, and ends the script if one has failed.
finish() {
  local name status=0
  for name; do
    wait "${stage_pids[$name]}" || status=$?
    unset "stage_pids[$name]"
    ((status == 0)) || fail "${stage_titles[$name]} failed. Its output is above, and in build/logs/$name.log"
  done
}

# No stage outlives the script, and the script does not pass with a stage unfinished.
end_stages() {
  local status=$? name
  for name in "${!stage_pids[@]}"; do
    kill -TERM -- "-${stage_pids[$name]}" 2>/dev/null || true
  done
  wait
  ((status != 0)) || [[ -z ${name:-} ]] || fail "${stage_titles[$name]} was never waited for"
}
trap end_stages EXIT
