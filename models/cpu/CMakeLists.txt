add_library(hpctrain_cpu STATIC
  cpu_device.cpp direct_conv.cpp padded_input.cpp global_avg_pool.cpp host_memory.cpp load_input.cpp loss.cpp max_pool.cpp onednn_primitive.cpp
  onednn_product.cpp parallel.cpp pointwise_backward.cpp pointwise_forward.cpp product.cpp tiling.cpp update.cpp
  vectors.cpp)
target_link_libraries(hpctrain_cpu PUBLIC hpctrain_core PRIVATE oneDNN OpenMP::OpenMP_CXX)
# Square roots and comparisons vectorise only without errno and traps. Neither option changes a value.
target_compile_options(hpctrain_cpu PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3> -fno-math-errno -fno-trapping-math)
