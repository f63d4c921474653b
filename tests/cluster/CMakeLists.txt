# A test for each scheduler, so that its cluster comes up once and their waits overlap. Slurm's also takes the rest.
set(selection "sge or qsub or grid_engine")
hpctrain_add_pytest(cluster_slurm LABEL cluster ARGUMENTS "${CMAKE_CURRENT_SOURCE_DIR}" -k "not (${selection})")
hpctrain_add_pytest(cluster_grid_engine LABEL cluster ARGUMENTS "${CMAKE_CURRENT_SOURCE_DIR}" -k "${selection}")

# For the end-to-end tests: preloaded, it makes MPI one that allows no threads.
add_library(single_threaded_mpi MODULE single_threaded_mpi.cpp)
target_link_libraries(single_threaded_mpi PRIVATE MPI::MPI_CXX)
target_compile_options(single_threaded_mpi PRIVATE -fno-sanitize=all)
target_link_options(single_threaded_mpi PRIVATE -fno-sanitize=all)
