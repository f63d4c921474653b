# shellcheck shell=bash
# Three test hosts (head, node1, node2) on a bridge with no route out. The caller sets DIR.
# They share one PID namespace, so killing its init ends every daemon and job, and nothing else.
NODES=(node1 node2)
NET=10.77.0
TESTER=20000 # uid and gid of the user "tester", who exists only inside
CLEAN_ENV=(env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root)

# The start time is stored beside the pid so that a recycled pid is never taken for ours.
ns_stamp() { awk '$3 != "Z" {print $1, $22}' "/proc/$1/stat" 2>/dev/null; }
ns_pid() { cut -d' ' -f1 "$DIR/init"; }
ns_alive() { [[ -s $DIR/init && $(ns_stamp "$(ns_pid)") == "$(<"$DIR/init")" ]]; }

ns_on() { # HOST CMD...
  ns_alive || { echo "$0: not up" >&2; return 1; }
  nsenter -t "$(ns_pid)" -p -m -n -u -i --wdns="$PWD" "$DIR/rsh" --exec "$@"
}

ns_wait() { # SECONDS CMD...
  local end=$((SECONDS + $1)); shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "$0: timed out waiting for: $* (logs in $DIR)" >&2; return 1; }
    sleep 0.1
  done
}

ns_host_ready() { [[ $(nsenter -t "$1" -u hostname) == "$2" && $(<"/proc/$1/comm") == sleep ]]; }

ns_init() { # Runs as pid 1 of the new namespaces.
  set -eu
  local n i=1
  # Each host needs its own: PMIx and Grid Engine name their scratch folders after the job alone.
  local scratch="mount -t tmpfs tmpfs /dev/shm; mount -t tmpfs tmpfs $DIR/tmp"
  hostname head
  echo 1 >"$DIR/head.pid"
  printf '127.0.0.1 localhost\n%s.1 head\n' "$NET" >"$DIR/hosts"
  sed 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf >"$DIR/nsswitch.conf"
  { cat /etc/passwd; echo "tester:x:$TESTER:$TESTER::$DIR/home:/bin/bash"; } >"$DIR/passwd"
  { cat /etc/group; echo "tester:x:$TESTER:"; } >"$DIR/group"
  for n in hosts nsswitch.conf passwd group; do mount --bind "$DIR/$n" "/etc/$n"; done
  sh -ec "$scratch"
  ip link set lo up
  ip link add br0 up type bridge
  ip addr add "$NET.1/24" dev br0
  for n in "${NODES[@]}"; do
    i=$((i + 1))
    echo "$NET.$i $n" >>"$DIR/hosts"
    unshare -m -n -u -i sh -ec "$scratch; hostname $n; exec sleep infinity" &
    echo $! >"$DIR/$n.pid"
    ns_wait 10 ns_host_ready $! "$n"
    ip link add "v$n" up master br0 type veth peer name eth0 netns $!
    nsenter -t $! -n sh -ec "ip link set lo up; ip addr add $NET.$i/24 dev eth0; ip link set eth0 up"
  done
  touch "$DIR/net-ready"
  exec env --ignore-signal=CHLD sleep infinity # ignoring SIGCHLD makes the kernel reap orphans
}

ns_up() {
  ns_down
  mkdir -p "$DIR/tmp"
  touch "$DIR/.test-cluster"
  install -d -o $TESTER -g $TESTER "$DIR/home"
  cat >"$DIR/rsh" <<END
#!/bin/sh
# "rsh HOST WORDS..." acts like ssh (a shell, a fresh environment); "rsh --exec HOST ARGV..." does not.
if [ "\$1" = --exec ]; then host=\$2; shift 2
else host=\$1; shift; set -- ${CLEAN_ENV[*]} TMPDIR=$DIR/tmp sh -c "\$*"; fi
exec nsenter -t "\$(cat "$DIR/\$host.pid")" -m -n -u -i --wdns="\$PWD" "\$@"
END
  chmod +x "$DIR/rsh"
  setsid "${CLEAN_ENV[@]}" unshare -p -f --mount-proc -n -u -i bash -c \
    "$(declare -p DIR NODES NET TESTER; declare -f ns_wait ns_host_ready ns_init); ns_init" \
    </dev/null >"$DIR/init.log" 2>&1 &
  ns_wait 10 pgrep -P $!
  ns_stamp "$(pgrep -P $!)" >"$DIR/init"
  ns_wait 20 test -e "$DIR/net-ready"
}

ns_gone() { ! ns_alive; }
ns_down() {
  if ns_alive; then kill -KILL "$(ns_pid)"; ns_wait 20 ns_gone; fi
  # rmdir fails on a folder that holds somebody else's files.
  if [[ -e $DIR/.test-cluster ]]; then rm -rf "$DIR"; elif [[ -e $DIR ]]; then rmdir "$DIR"; fi
}

ns_main() { # The caller defines cluster_up and may append to EXEC_ENV.
  case ${1-} in
    up) if ! ns_alive || [[ ! -e $DIR/ready ]]; then ns_up; cluster_up; touch "$DIR/ready"; fi ;;
    exec) shift; ns_on head env TMPDIR="$DIR/tmp" "${EXEC_ENV[@]}" "$@" ;;
    down) ns_down ;;
    # For a caller that may be killed: its end of the pipe closes however it goes.
    hold) trap '[[ -e $DIR/ready ]] || tail "$DIR"/*.log >&2 || true; ns_down' EXIT; ns_main up; echo up; read -r || true ;;
    *) echo "usage: $0 up | exec CMD... | down | hold (up until standard input ends)" >&2; return 2 ;;
  esac
}

# Pretended CPUs hide the oversubscription from Open MPI, which would then pin ranks and busy-wait.
EXEC_ENV=(OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_pml=ob1)
# mpirun would wait two seconds after every exit code but 0.
EXEC_ENV+=(OMPI_MCA_odls_base_sigkill_timeout=0)
