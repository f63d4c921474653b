# kernels.cu goes through nvcc here, and through the host compiler in the parent folder.
add_library(gpusim_check_kernels STATIC chevrons.cu kernels.cu)
target_include_directories(gpusim_check_kernels PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(gpusim_check_kernels PUBLIC CUDA::cudart CUDA::cublas NCCL)
add_dependencies(gpusim_check_kernels gpusim_check_twins)

set(run "${PROJECT_SOURCE_DIR}/tests/gpusim/run")
set(launcher "${CMAKE_COMMAND}" -E env --unset=CUDA_VISIBLE_DEVICES "${run}" --build "${PROJECT_BINARY_DIR}" --gpus 4 --)

hpctrain_add_gtest(gpu_conformance SOURCES cudnn_conformance.cpp graph_conformance.cpp runtime_conformance.cpp
  LIBRARIES gpusim_check_kernels cuDNN LAUNCHER ${launcher})
hpctrain_add_gtest(gpusim_test SOURCES faults_test.cpp hosts_test.cpp processes_test.cpp
  LIBRARIES gpusim_check_kernels gpusim_cuda gpusim_nvidia-ml LAUNCHER ${launcher})
add_dependencies(gpusim_test gpusim)
add_dependencies(gpu_conformance gpusim)

add_test(NAME gpusim_launcher
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/launcher_test.sh" "${run}" "${PROJECT_BINARY_DIR}" $<TARGET_FILE:gpu_conformance>)
set_tests_properties(gpusim_launcher PROPERTIES LABELS unit TIMEOUT 60)
