# Tells the harness which back ends the program has.
file(GENERATE OUTPUT devices.txt CONTENT "$<$<BOOL:${HPCTRAIN_HAS_CPU}>:cpu> $<$<BOOL:${HPCTRAIN_HAS_CUDA}>:cuda>\n")

add_library(count_allocations MODULE count_allocations.cpp)
target_link_libraries(count_allocations PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(count_allocations PRIVATE -fno-sanitize=all)
target_link_options(count_allocations PRIVATE -fno-sanitize=all)

function(hpctrain_check_python result python)
  execute_process(COMMAND "${python}" -c "import h5py, numpy, pytest" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(HPCTRAIN_TEST_PYTHON python3 VALIDATOR hpctrain_check_python DOC "A Python with pytest, numpy and h5py")

set(no_python "SKIPPED: the end-to-end tests need a python3 with pytest, numpy and h5py")
if(NOT HPCTRAIN_TEST_PYTHON)
  message(WARNING "${no_python}")
endif()

set(need_pytorch test_pretrained test_random_graphs)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  if(HPCTRAIN_TEST_PYTHON AND name IN_LIST need_pytorch)
    # Without PyTorch the whole file is skipped, and pytest exits with 5.
    add_test(NAME ${name}
      COMMAND sh -c [[exec "${HPCTRAIN_PYTORCH:-$0}" -m pytest "$1"]] "${HPCTRAIN_TEST_PYTHON}" "${file}")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5)
  elseif(HPCTRAIN_TEST_PYTHON)
    add_test(NAME ${name} COMMAND "${HPCTRAIN_TEST_PYTHON}" -m pytest "${file}")
  else()
    add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "${no_python}")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
  endif()
  set_tests_properties(${name} PROPERTIES
    LABELS end_to_end TIMEOUT 1200 ENVIRONMENT "HPCTRAIN_BUILD=${PROJECT_BINARY_DIR}")
endforeach()
