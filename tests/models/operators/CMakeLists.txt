# The loops over every element, optimised.
add_library(operator_references STATIC
  bench.cpp draws_reference.cpp geometries.cpp loss_reference.cpp norm_act_reference.cpp reference.cpp
  step_checks.cpp values.cpp)
target_link_libraries(operator_references PUBLIC hpctrain_models GTest::gtest)

# The same tests run on each back end.
add_library(operator_tests OBJECT
  augmentation_test.cpp bench_test.cpp copy_slice_test.cpp device_test.cpp dropout_test.cpp engine_test.cpp
  gradient_test.cpp input_test.cpp loss_test.cpp norm_act_fixture.cpp norm_act_test.cpp pool_test.cpp
  broadcast_test.cpp convolution_test.cpp formula_test.cpp matmul_test.cpp resample_test.cpp row_test.cpp
  attention_test.cpp norm_add_relu_test.cpp update_test.cpp whole_graph_test.cpp)
target_link_libraries(operator_tests PUBLIC operator_references hpctrain_models)
if(NOT HPCTRAIN_SANITIZE)
  target_compile_options(operator_tests PRIVATE -O0)
endif()
set_target_properties(operator_references operator_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

if(TARGET hpctrain_cpu)
  hpctrain_add_gtest(cpu_operator_tests SOURCES on_cpu.cpp LIBRARIES operator_tests hpctrain_cpu)
  # Spinning threads would starve each other on a machine with fewer cores.
  set_property(TEST cpu_operator_tests APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()

if(TARGET hpctrain_cuda AND TARGET gpusim)
  hpctrain_add_gtest(cuda_operator_tests SOURCES on_cuda.cpp LIBRARIES operator_tests hpctrain_cuda
    LAUNCHER "${PROJECT_SOURCE_DIR}/tests/gpusim/run" --build "${PROJECT_BINARY_DIR}" --gpus 1 --)
  add_dependencies(cuda_operator_tests gpusim)
endif()
