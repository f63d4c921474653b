if(NOT TARGET hpctrain_cpu)
  return()
endif()

hpctrain_add_gtest(cpu_back_end_tests
  SOURCES ../../operators/on_cpu.cpp attention_test.cpp convolution_kernels_test.cpp host_memory_test.cpp
    huge_tensor_test.cpp log1p_test.cpp tiling_test.cpp
  LIBRARIES operator_references hpctrain_cpu)
set_property(TEST cpu_back_end_tests APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)

# A CPU runs only its widest copy of each loop, so the narrower ones need runs of their own.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(program cpu_operator_tests cpu_back_end_tests)
    foreach(isa SSE41 AVX2)
      add_test(NAME ${program}_${isa} COMMAND ${program})
      set_tests_properties(${program}_${isa} PROPERTIES
        LABELS unit TIMEOUT 600 ENVIRONMENT "ONEDNN_MAX_CPU_ISA=${isa};OMP_WAIT_POLICY=passive")
    endforeach()
  endforeach()
endif()
