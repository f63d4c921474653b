hpctrain_add_gtest(runtime_test
  SOURCES checkpoint/saving_test.cpp cluster/diagnostics_test.cpp cluster/rank_status_test.cpp sweep/groups_test.cpp
    telemetry/health_test.cpp train/batch_partition_test.cpp train/schedule_test.cpp
  LIBRARIES hpctrain_runtime)

# As any user, on any number of cores, with no search for networks. Open MPI leaks. PRTE is version 5's launcher.
hpctrain_add_gtest(mpi_collective_test SOURCES collectives/mpi_collective_test.cpp LIBRARIES hpctrain_runtime
  LAUNCHER env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader ASAN_OPTIONS=detect_leaks=0 GTEST_BRIEF=1 ${MPIEXEC_EXECUTABLE} -np 12)
