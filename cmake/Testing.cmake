enable_testing()
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Builds every program that has the label "unit", and nothing else.
add_custom_target(unit_tests)

# hpctrain_add_gtest(NAME SOURCES file... [LIBRARIES target...] [LAUNCHER word...])
# A GoogleTest program that CTest runs whole, through LAUNCHER if one is given.
function(hpctrain_add_gtest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LAUNCHER")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main rapidcheck)
  if(NOT HPCTRAIN_SANITIZE)
    # Optimising GoogleTest's macros takes longer than running them.
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  endif()
  add_dependencies(unit_tests ${name})
  add_test(NAME ${name} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 600 ENVIRONMENT RC_PARAMS=seed=1)
endfunction()
