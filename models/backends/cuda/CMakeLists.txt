add_library(hpctrain_cuda STATIC
  conv/convolution.cpp conv/convolution_engines.cpp conv/convolution_planner.cpp conv/convolution_timer.cpp
  conv/descriptor.cpp conv/folding.cpp device/allocator.cpp device/blas_library.cpp device/captured_graph.cpp
  device/cuda_device.cpp device/gpu.cpp device/streams.cpp kernels/arrays.cu kernels/augmentation.cu kernels/dropout.cu
  kernels/folding.cu kernels/input.cu kernels/loss.cu kernels/loss_counts.cu kernels/loss_dice.cu kernels/max_pool.cu
  kernels/moments.cu kernels/pointwise.cu kernels/rounding.cu kernels/tiling.cpp kernels/update.cu
  kernels/window_sums.cu ops/draws.cpp ops/linear.cpp ops/loss.cpp ops/operators.cpp ops/pointwise.cpp ops/update.cpp)
target_link_libraries(hpctrain_cuda PUBLIC hpctrain_core CUDA::cudart PRIVATE cuDNN ${CMAKE_DL_LIBS})
# cuBLAS is loaded at run time. Some toolkits keep it apart, and this puts its folder in the program's RUNPATH.
target_include_directories(hpctrain_cuda SYSTEM PRIVATE $<TARGET_PROPERTY:CUDA::cublas,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_directories(hpctrain_cuda INTERFACE $<TARGET_FILE_DIR:CUDA::cublas>)
hpctrain_batch_kernels(hpctrain_cuda)
# nvcc then compiles for the architectures side by side.
target_compile_options(hpctrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--threads=0>)
if(HPCTRAIN_WERROR)
  # The kernels are bound by memory traffic, which a register spill would add to. Only a developer can mend one.
  target_compile_options(hpctrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills>)
endif()
