if(NOT HPCTRAIN_HAS_CUDA)
  return()
endif()
set(simulator "${PROJECT_SOURCE_DIR}/tests/gpusim/run" --build "${PROJECT_BINARY_DIR}")

# These hold on a real GPU too.
hpctrain_add_gtest(cuda_kernel_tests
  SOURCES attention_test.cpp convolution_test.cpp full_size_test.cpp full_grid_test.cpp indexing_test.cpp
    ../../operators/on_cuda.cpp
  LIBRARIES operator_references hpctrain_cuda hpctrain_models CUDA::cublas cuDNN
  LAUNCHER ${simulator} --gpus 1 --)
add_dependencies(cuda_kernel_tests gpusim)
add_test(NAME fp16_plans_for_a_t4
  COMMAND ${simulator} --gpus 1 --model T4:0 -- $<TARGET_FILE:cuda_kernel_tests> --gtest_filter=FullSizes.*/fp16)
set_tests_properties(fp16_plans_for_a_t4 PROPERTIES LABELS unit TIMEOUT 600 FAIL_REGULAR_EXPRESSION "SKIPPED| 0 tests")

# Its ranks are threads, so it takes the collective without the rest of the runtime, and MPI.
hpctrain_add_gtest(cuda_machine_tests
  SOURCES machine_test.cpp "${PROJECT_SOURCE_DIR}/runtime/collectives/nccl_collective.cpp"
  LIBRARIES hpctrain_cuda NCCL
  LAUNCHER ${simulator} --gpus 3 --busy 0 --exclusive --)
add_dependencies(cuda_machine_tests gpusim)

add_executable(describe_gpu describe_gpu.cpp)
target_link_libraries(describe_gpu PRIVATE hpctrain_cuda cuDNN)
