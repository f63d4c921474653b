add_library(hpctrain_cuda STATIC
  allocator.cpp convolution.cpp convolution_planner.cpp cuda_device.cpp descriptor.cpp draws.cpp gpu.cpp linear.cpp
  loss.cpp operators.cpp pointwise.cpp streams.cpp update.cpp kernels/arrays.cu kernels/augmentation.cu
  kernels/dropout.cu kernels/input.cu kernels/loss.cu kernels/loss_counts.cu kernels/loss_dice.cu kernels/max_pool.cu
  kernels/moments.cu kernels/pointwise.cu kernels/tiling.cpp kernels/update.cu kernels/window_sums.cu
  recording.cpp kernels/rounding.cu)
target_sources(hpctrain_cuda PRIVATE
  blas_library.cpp convolution_engines.cpp convolution_timer.cpp folding.cpp kernels/folding.cu)
target_link_libraries(hpctrain_cuda PUBLIC hpctrain_core CUDA::cudart PRIVATE cuDNN ${CMAKE_DL_LIBS})
# cuBLAS is loaded at run time. Some toolkits keep it apart, and this puts its folder in the program's RUNPATH.
target_include_directories(hpctrain_cuda SYSTEM PRIVATE $<TARGET_PROPERTY:CUDA::cublas,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_directories(hpctrain_cuda INTERFACE $<TARGET_FILE_DIR:CUDA::cublas>)
# The kernels are bound by memory traffic, which a register spill would add to.
target_compile_options(hpctrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills>)
