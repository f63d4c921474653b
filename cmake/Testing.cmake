enable_testing()
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

function(hpctrain_check_python result python)
  execute_process(COMMAND "${python}" -c "import h5py, numpy, pytest" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(HPCTRAIN_TEST_PYTHON python3 VALIDATOR hpctrain_check_python DOC "A Python with pytest, numpy and h5py")
set(hpctrain_no_python "SKIPPED: the end-to-end and cluster tests need a python3 with pytest, numpy and h5py")
if(NOT HPCTRAIN_TEST_PYTHON)
  message(WARNING "${hpctrain_no_python}")
endif()

# Until CTest has timed the tests it takes them in order, and would end with a long one beside idle CPUs. These go first,
# and first of all those that mostly wait, while there is other work to fill the time.
function(hpctrain_start_long_test_early name)
  if(name MATCHES "^(cluster_.*|test_(start_up|stopping|sweep_resume))$")
    set_tests_properties(${name} PROPERTIES COST 200)
  elseif(name MATCHES "^(cuda_operator_tests|data_test|test_(benchmarks|graphs|kit|parity|pretrained|random_graphs|resume))$")
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
endfunction()

# The precompiled header that the GoogleTest programs share.
file(CONFIGURE OUTPUT test_headers.cpp CONTENT "")
add_library(test_headers OBJECT "${PROJECT_BINARY_DIR}/test_headers.cpp")
target_precompile_headers(test_headers PRIVATE tests/support/standard_headers.hpp <gmock/gmock.h>)
target_link_libraries(test_headers PRIVATE hpctrain_core GTest::gmock)
hpctrain_optimise(test_headers 0)
set_target_properties(test_headers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Builds every program that has the label "unit", and nothing else.
add_custom_target(unit_tests)

# hpctrain_add_gtest(NAME SOURCES file... [LIBRARIES target...] [LAUNCHER word...])
# A GoogleTest program that CTest runs whole, through LAUNCHER if one is given.
function(hpctrain_add_gtest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LAUNCHER")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main rapidcheck fmt::fmt)
  # Most of a test file's time goes to GoogleMock's and RapidCheck's headers.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_precompile_headers(${name} REUSE_FROM test_headers)
  # Optimising GoogleTest's macros takes longer than running them.
  hpctrain_optimise(${name} 0)
  add_dependencies(unit_tests ${name})
  add_test(NAME ${name} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 600 ENVIRONMENT RC_PARAMS=seed=1)
  hpctrain_start_long_test_early(${name})
endfunction()

# hpctrain_add_pytest(NAME LABEL label [PYTORCH] ARGUMENTS word...)
# A run of pytest. With PYTORCH it is by the Python that $HPCTRAIN_PYTORCH names, if that is set when the test runs.
function(hpctrain_add_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg PYTORCH LABEL ARGUMENTS)
  if(NOT HPCTRAIN_TEST_PYTHON)
    add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "${hpctrain_no_python}")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
  elseif(arg_PYTORCH)
    add_test(NAME ${name}
      COMMAND sh -c [[exec "${HPCTRAIN_PYTORCH:-$0}" -m pytest "$@"]] "${HPCTRAIN_TEST_PYTHON}" ${arg_ARGUMENTS})
    # Without PyTorch the whole file is skipped, and pytest exits with 5.
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5)
  else()
    add_test(NAME ${name} COMMAND "${HPCTRAIN_TEST_PYTHON}" -m pytest ${arg_ARGUMENTS})
  endif()
  set_tests_properties(${name} PROPERTIES
    LABELS ${arg_LABEL} TIMEOUT 1200 ENVIRONMENT "HPCTRAIN_BUILD=${PROJECT_BINARY_DIR}")
  hpctrain_start_long_test_early(${name})
endfunction()
