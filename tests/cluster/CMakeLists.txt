# One test, so that each cluster comes up once. HPCTRAIN_TEST_PYTHON is found in ../end_to_end.
if(HPCTRAIN_TEST_PYTHON)
  add_test(NAME cluster COMMAND "${HPCTRAIN_TEST_PYTHON}" -m pytest "${CMAKE_CURRENT_SOURCE_DIR}")
else()
  add_test(NAME cluster COMMAND "${CMAKE_COMMAND}" -E echo "SKIPPED: the cluster tests need a python3 with pytest")
  set_tests_properties(cluster PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
endif()
set_tests_properties(cluster PROPERTIES LABELS cluster TIMEOUT 1200 ENVIRONMENT "HPCTRAIN_BUILD=${PROJECT_BINARY_DIR}")
