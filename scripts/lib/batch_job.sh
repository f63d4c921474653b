# shellcheck shell=bash
# What slurm/train.sh and sge/train.sh share. A job runs as one or more attempts, and `attempt` is one of them.

note() {
  printf 'train.sh: %s\n' "$1"
}

# retry COMMAND...: a busy scheduler fails now and then, so this tries for 15 s, unless the scheduler refuses for good.
retry() {
  local pause complaint
  for pause in 0 1 2 4 8; do
    sleep "$pause"
    { complaint=$("$@" 2>&1 >&3); } 3>&1 && return
    [[ $complaint =~ denied|disabled|command\ not\ found ]] && break
  done
  printf '%s\n' "$complaint" >&2
  return 1
}

# Prints [D-]H:M:S, [D:]H:M:S, M:S or S in seconds, and nothing for a word such as UNLIMITED.
to_seconds() {
  awk -F '[-:]' '/^[0-9:.-]+$/ {
    split("1 60 3600 86400", unit, " ")
    total = 0
    for (i = 1; i <= NF; i++) total += $i * unit[NF - i + 1]
    printf "%d\n", total
  }'
}

least_seconds() {
  to_seconds | sort -n | sed -n 1p
}

# export_deadline SECONDS_LEFT MARGIN. The margin takes at most a quarter of a short job.
export_deadline() {
  unset HPCTRAIN_DEADLINE
  [[ -n $1 ]] || return 0
  export HPCTRAIN_DEADLINE=$(($(date +%s) + $1 - ($2 < $1 / 4 ? $2 : $1 / 4)))
}

# Sets `arguments` to hpctrain's, without --fresh, and `fresh` to whether that was among them.
read_arguments() {
  local command=() config=(config.ini) previous='' word
  case ${1:-} in
    check) command=(check) && shift ;;
    evaluate | predict) command=("$1") config=() && shift ;;
  esac
  arguments=(--set runtime.device=cuda) fresh=false
  for word; do
    if [[ $word == --fresh ]]; then fresh=true; else arguments+=("$word"); fi
    [[ $word == -* || $previous == --set ]] || config=()
    previous=$word
  done
  arguments=("${command[@]}" "${config[@]}" "${arguments[@]}")
}

# Launchers pass USR1 on to every rank and then wait, whereas TERM makes them kill the ranks.
warn_ranks() {
  warned=true
  [[ -z ${launcher_pid:-} ]] || kill -USR1 "$launcher_pid" 2>/dev/null
}

# Reads `line` from the descriptor. Bash holds back the trap of a signal that comes just before a read blocks, so the
# read ends now and then to let it run.
read_line() {
  local piece result=129
  line=''
  while ((result > 128)); do
    piece=''
    IFS= read -r -t 2 -u "$1" piece
    result=$? line+=$piece
  done
  ((result == 0)) || [[ -n $line ]]
}

# Runs the command, copying its output. Sets `status`, and `progressed` if it stopped further on than it began.
launch() {
  local output line copied=true
  # mpirun crashes if its output is a pipe that has lost its reader.
  exec {output}< <(
    [[ ! -p /dev/fd/2 ]] || exec 2> >(trap '' "${warnings[@]}" && { cat || cat >/dev/null; } >&2)
    exec "$@" </dev/null
  )
  launcher_pid=$!
  while read_line "$output"; do
    printf '%s\n' "$line" 2>/dev/null || copied=false
    [[ $line == *'stopped at '*', after '[1-9]* ]] && progressed=true
    # After any of these, what the output folder holds is this job's own work.
    if $fresh && { $progressed || [[ $line =~ ^[0-9:]+\ (training\ from|step\ |validation\ after|moved\ an\ earlier) ]]; }; then
      rm -f "$notes.fresh" && fresh=false
    fi
  done
  # A signal that is trapped would end the wait early.
  trap '' "${warnings[@]}"
  wait "$launcher_pid"
  status=$? launcher_pid=''
  trap 'terminated=true' TERM
  if ((status == 0)) && ! $copied && [[ ${arguments[0]} == evaluate ]]; then
    echo "error: cannot write the scores to the job's log. Check the free space where it goes." >&2
    status=74
  fi
}

# attempt JOB RESTARTS ARGUMENT...: runs "${launcher[@]}" on hpctrain. Sets `status`, and succeeds if the job should
# be requeued. Two empty files carry what the next attempt must know, even if this one is killed.
# shellcheck disable=SC2154 # the job script sets `launcher` and `root`
attempt() {
  local notes=.hpctrain-job-$1 restarts=$2 progressed=false
  read_arguments "${@:3}"
  if ((restarts == 0)); then
    rm -f "$notes".{fresh,idle}
    if $fresh; then touch "$notes.fresh" || exit 74; fi
  fi
  if [[ -e $notes.fresh ]]; then arguments+=(--fresh); fi

  status=75
  $warned || launch "${launcher[@]}" "$root/hpctrain" "${arguments[@]}"
  # A warning kills a process that is still loading, which has lost nothing by it.
  if $warned && ((status > 128)) && [[ $(kill -l "$status" 2>/dev/null) == USR[12] ]]; then status=75; fi

  if ((status != 75)); then
    # After other statuses, such as that of a lost node, the scheduler may restart the job by itself.
    case $status in 0 | 64 | 65 | 69 | 74 | 78) rm -f "$notes".{fresh,idle} ;; esac
    return 1
  elif $progressed; then
    rm -f "$notes.idle"
  elif [[ -e $notes.idle ]]; then
    rm -f "$notes".{fresh,idle}
    note "not requeued: two attempts in a row were stopped before they saved any work. Give the job more time."
    return 1
  else
    touch "$notes.idle"
  fi
}

# RDMA networks pin memory, and a job may start with the login node's small allowance.
ulimit -S -l hard
# shellcheck disable=SC2034 # the job script reads `terminated`
warnings=(USR1 USR2 TERM INT XCPU HUP) warned=false terminated=false
trap warn_ranks "${warnings[@]}"
trap 'terminated=true; warn_ranks' TERM
# A log that cannot be written must not end the job.
trap : PIPE XFSZ
