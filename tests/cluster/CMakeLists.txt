# A test for each scheduler, so that its cluster comes up once and their waits overlap. Slurm's also takes the rest.
set(selection "sge or qsub or grid_engine")
hpctrain_add_pytest(cluster_slurm LABEL cluster ARGUMENTS "${CMAKE_CURRENT_SOURCE_DIR}" -k "not (${selection})")
hpctrain_add_pytest(cluster_grid_engine LABEL cluster ARGUMENTS "${CMAKE_CURRENT_SOURCE_DIR}" -k "${selection}")
