#!/bin/bash
# A real two-node Grid Engine cell (8 slots and a "gpu" consumable of 4 a node) in private namespaces.
# Needs root and Debian's gridengine-master gridengine-exec gridengine-client iproute2 procps.
set -euo pipefail
DIR=${CLUSTER_DIR:-${TMPDIR:-/tmp}/hpctrain-sge-cluster}
# shellcheck source-path=SCRIPTDIR source=ns-lib.sh
. "$(dirname "$0")/ns-lib.sh"
SGE_ENV=("SGE_ROOT=$DIR" SGE_CELL=default)
# Debian's min_uid 1000 rejects root's jobs, so CMD runs as "tester" and needs a folder it can write.
EXEC_ENV+=("${SGE_ENV[@]}" "HOME=$DIR/home" USER=tester LOGNAME=tester
  setpriv --reuid "$TESTER" --regid "$TESTER" --clear-groups)
LIB=/usr/lib/gridengine
SHARE=/usr/share/gridengine

on() { ns_on "$1" "${CLEAN_ENV[@]}" "${SGE_ENV[@]}" "${@:2}"; }
all_idle() { [[ $(on head qstat -f | awk '/^all.q@/ && NF == 5' | wc -l) == 2 ]]; }

# Copies stdin to stdout, giving each KEY its VALUE.
with() {
  local edits=()
  while (($#)); do edits+=(-e "s|^$1 .*|$1 $2|"); shift 2; done
  sed "${edits[@]}"
}
load() { cat >"$DIR/object"; on head qconf "$1" "$DIR/object"; }

configure() {
  local n gid=65300
  mkdir -p "$DIR"/{default/common,qmaster/job_scripts,spooldb,execd}
  for n in bin lib util utilbin; do ln -s "/var/lib/gridengine/$n" "$DIR/$n"; done
  echo head >"$DIR/default/common/act_qmaster"
  # qsub, unlike sbatch, does not hand its environment to the job.
  printf '%s\n' "${EXEC_ENV[@]}" | sed -n 's/^OMPI_MCA/-v &/p' >"$DIR/default/common/sge_request"
  with admin_user none spooling_params "$DIR/spooldb" qmaster_spool_dir "$DIR/qmaster" \
    <$SHARE/default-bootstrap >"$DIR/default/common/bootstrap"
  with execd_spool_dir "$DIR/execd" mailer /bin/true loglevel log_info load_report_time 00:00:05 \
    reporting_params 'accounting=true accounting_flush_time=00:00:00' \
    <$SHARE/default-configuration >"$DIR/global"
  on head $LIB/spoolinit berkeleydb libspoolb "$DIR/spooldb" init
  on head $LIB/spooldefaults configuration "$DIR/global"
  on head $LIB/spooldefaults complexes $SHARE/util/resources/centry
  on head $LIB/spooldefaults usersets $SHARE/util/resources/usersets
  on head $LIB/spooldefaults managers root tester
  on head sge_qmaster
  ns_wait 30 on head qconf -sh

  on head qconf -as head
  on head qconf -ssconf | with schedule_interval 0:0:1 flush_submit_sec 1 flush_finish_sec 1 \
    job_load_adjustments NONE schedd_job_info true | load -Msconf
  { on head qconf -sc; echo 'gpu gpu INT <= YES YES 0 0'; } | load -Mc
  load -Ap <$SHARE/util/resources/pe/mpi
  with pe_name mpi-rr allocation_rule \$round_robin <$SHARE/util/resources/pe/mpi | load -Ap
  for n in "${NODES[@]}"; do
    on head qconf -ah "$n"
    # An execd kills by a job's extra gid and sees both nodes' processes, so the ranges must differ.
    echo "gid_range $gid-$((gid + 99))" >"$DIR/$n"
    gid=$((gid + 100))
    on head qconf -Aconf "$DIR/$n"
    printf '%s\n' "hostname $n" 'complex_values gpu=4' \
      {load_scaling,user_lists,xuser_lists,projects,xprojects,usage_scaling,report_variables}' NONE' | load -Ae
  done
  # load_thresholds NONE: a busy test machine would otherwise close the queue.
  on head qconf -sq | with qname all.q hostlist "${NODES[*]}" slots 8 pe_list 'mpi mpi-rr' \
    load_thresholds NONE tmpdir "$DIR/tmp" notify 00:01:00 | load -Aq
  for n in "${NODES[@]}"; do on "$n" sge_execd; done
}

cluster_up() {
  configure >"$DIR/setup.log"
  ns_wait 60 all_idle
}

ns_main "$@"
