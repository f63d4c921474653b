add_library(hpctrain_cpu STATIC
  conv/convolution.cpp conv/direct_conv.cpp conv/gather.cpp conv/gathered_gemm.cpp conv/onednn_convolution.cpp
  conv/onednn_primitive.cpp conv/padded_input.cpp conv/panel_gemm.cpp conv/weight_gradient.cpp conv/winograd.cpp
  conv/winograd_tiles.cpp conv/work_partition.cpp device/cpu_device.cpp device/host_memory.cpp device/parallel.cpp
  device/vectors.cpp ops/copy_channels.cpp ops/dropout.cpp ops/global_avg_pool.cpp ops/load_input.cpp ops/loss.cpp
  ops/loss_on_labels.cpp ops/max_pool.cpp ops/move_targets.cpp ops/pointwise_backward.cpp ops/pointwise_forward.cpp
  ops/pointwise_smooth.cpp ops/tiling.cpp ops/update.cpp ops/window_sums.cpp)
target_link_libraries(hpctrain_cpu PUBLIC hpctrain_core PRIVATE oneDNN OpenMP::OpenMP_CXX)
# Square roots and comparisons vectorise only without errno and traps. Neither option changes a value. No wide vector
# is ever passed between functions compiled for different targets, which is what -Wpsabi fears, as `vectorised` inlines
# them all. For that even a Debug build must optimise.
target_compile_options(hpctrain_cpu PRIVATE
  $<IF:$<CONFIG:Debug>,-Og,-O3> -fno-math-errno -fno-trapping-math -Wno-psabi)
