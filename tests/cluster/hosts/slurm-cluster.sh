#!/bin/bash
# A real two-node Slurm cluster (8 pretended CPUs and 4 fake GPUs a node) in private namespaces.
# Needs root and Debian's slurmctld slurmd slurm-client munge iproute2 procps.
set -euo pipefail
DIR=${CLUSTER_DIR:-${TMPDIR:-/tmp}/hpctrain-slurm-cluster}
# shellcheck source-path=SCRIPTDIR source=ns-lib.sh
. "$(dirname "$0")/ns-lib.sh"
EXEC_ENV+=("SLURM_CONF=$DIR/slurm.conf")

on() { ns_on "$1" "${CLEAN_ENV[@]}" "SLURM_CONF=$DIR/slurm.conf" "${@:2}"; }
all_idle() { [[ $(on head sinfo -h -o '%D %t') == '2 idle' ]]; }

cluster_up() {
  local n
  mkdir -p "$DIR"/{ctld,node1,node2,dev}
  for n in 0 1 2 3; do mknod "$DIR/dev/gpu$n" c 1 3; done # copies of /dev/null
  echo "Name=gpu File=$DIR/dev/gpu[0-3]" >"$DIR/gres.conf"
  cat >"$DIR/slurm.conf" <<END
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
# A requeued job is held for cred_expire seconds (default 120).
AuthInfo=socket=$DIR/munge.sock,cred_expire=10
StateSaveLocation=$DIR/ctld
SlurmctldPidFile=$DIR/slurmctld.pid
SlurmctldLogFile=$DIR/slurmctld.log
SlurmdSpoolDir=$DIR/%n
SlurmdPidFile=$DIR/slurmd-%n.pid
SlurmdLogFile=$DIR/slurmd-%n.log
TmpFS=$DIR/tmp
MailProg=/bin/true
# No cgroup plugins: they would write to the host's own cgroup tree.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=30
MinJobAge=3600
GresTypes=gpu
NodeName=node[1-2] Sockets=1 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=8000 Gres=gpu:4
PartitionName=gpu Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
  mungekey -c -k "$DIR/munge.key"
  on head munged --socket="$DIR/munge.sock" --key-file="$DIR/munge.key" --origin=head \
    --pid-file="$DIR/munged.pid" --log-file="$DIR/munged.log" --seed-file="$DIR/munge.seed"
  on head slurmctld -c
  for n in "${NODES[@]}"; do on "$n" slurmd -c; done
  ns_wait 30 all_idle
}

ns_main "$@"
