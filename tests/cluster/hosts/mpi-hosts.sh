#!/bin/bash
# Two hosts for plain mpirun, without ssh: mpi-hosts.sh exec mpirun -H node1:4,node2:4 PROGRAM
set -euo pipefail
DIR=${CLUSTER_DIR:-${TMPDIR:-/tmp}/hpctrain-mpi-cluster}
# shellcheck source-path=SCRIPTDIR source=ns-lib.sh
. "$(dirname "$0")/ns-lib.sh"
EXEC_ENV+=("OMPI_MCA_plm_rsh_agent=$DIR/rsh")

cluster_up() { :; }

ns_main "$@"
