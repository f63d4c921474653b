add_library(hpctrain_cuda STATIC
  allocator.cpp convolution.cpp convolution_planner.cpp cuda_device.cpp descriptor.cpp gpu.cpp linear.cpp operators.cpp
  pointwise.cpp streams.cpp kernels/tiling.cpp
  kernels/arrays.cu kernels/input.cu kernels/loss.cu kernels/max_pool.cu kernels/moments.cu kernels/pointwise.cu
  kernels/update.cu kernels/window_sums.cu)
target_sources(hpctrain_cuda PRIVATE loss.cpp update.cpp kernels/loss_counts.cu kernels/loss_dice.cu)
target_link_libraries(hpctrain_cuda PUBLIC hpctrain_core CUDA::cudart PRIVATE CUDA::cublas cuDNN)
# The kernels are bound by memory traffic, which a register spill would add to.
target_compile_options(hpctrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills>)
