add_library(hpctrain_cpu STATIC
  copy_channels.cpp cpu_device.cpp direct_conv.cpp division.cpp dropout.cpp gather.cpp gathered_product.cpp
  global_avg_pool.cpp host_memory.cpp load_input.cpp loss.cpp loss_on_labels.cpp max_pool.cpp move_targets.cpp
  onednn_primitive.cpp onednn_product.cpp padded_input.cpp panel_product.cpp parallel.cpp pointwise_backward.cpp
  pointwise_forward.cpp pointwise_smooth.cpp product.cpp tiling.cpp update.cpp vectors.cpp weight_gradient.cpp
  window_sums.cpp winograd.cpp winograd_spectra.cpp)
target_link_libraries(hpctrain_cpu PUBLIC hpctrain_core PRIVATE oneDNN OpenMP::OpenMP_CXX)
# Square roots and comparisons vectorise only without errno and traps. Neither option changes a value. No wide vector
# is ever passed between functions compiled for different targets, which is what -Wpsabi fears, as `vectorised` inlines
# them all. For that even a Debug build must optimise.
target_compile_options(hpctrain_cpu PRIVATE
  $<IF:$<CONFIG:Debug>,-Og,-O3> -fno-math-errno -fno-trapping-math -Wno-psabi)
if(CMAKE_UNITY_BUILD)
  # GCC takes the sources of a unity build for headers, in which a lambda that captures a file's own type would be a risk.
  target_compile_options(hpctrain_cpu PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
