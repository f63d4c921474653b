# A test for each scheduler, so that its cluster comes up once and their waits overlap. Slurm's also takes the rest.
# HPCTRAIN_TEST_PYTHON is found in ../end_to_end.
set(grid_engine_selection "sge or qsub or grid_engine")
set(slurm_selection "not (${grid_engine_selection})")

foreach(scheduler slurm grid_engine)
  set(name cluster_${scheduler})
  if(HPCTRAIN_TEST_PYTHON)
    add_test(NAME ${name}
      COMMAND "${HPCTRAIN_TEST_PYTHON}" -m pytest "${CMAKE_CURRENT_SOURCE_DIR}" -k "${${scheduler}_selection}")
  else()
    add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "SKIPPED: the cluster tests need a python3 with pytest")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
  endif()
  set_tests_properties(${name} PROPERTIES
    LABELS cluster TIMEOUT 1200 ENVIRONMENT "HPCTRAIN_BUILD=${PROJECT_BINARY_DIR}")
endforeach()
