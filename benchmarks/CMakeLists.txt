find_package(benchmark REQUIRED)

add_executable(placement_benchmark placement_benchmark.cpp)
target_link_libraries(placement_benchmark PRIVATE hpctrain_placement benchmark::benchmark_main)

add_executable(reading_benchmark reading_benchmark.cpp)
target_link_libraries(reading_benchmark PRIVATE hpctrain_config hpctrain_data benchmark::benchmark)

add_executable(all_reduce_benchmark all_reduce_benchmark.cpp)
target_link_libraries(all_reduce_benchmark PRIVATE hpctrain_runtime benchmark::benchmark)

add_executable(kernel_benchmark kernel_benchmark.cpp)
target_compile_definitions(kernel_benchmark PRIVATE
  HPCTRAIN_HAS_CPU=$<BOOL:${HPCTRAIN_HAS_CPU}> HPCTRAIN_HAS_CUDA=$<BOOL:${HPCTRAIN_HAS_CUDA}>)
target_link_libraries(kernel_benchmark PRIVATE hpctrain_models hpctrain_config benchmark::benchmark
  $<TARGET_NAME_IF_EXISTS:hpctrain_cpu> $<TARGET_NAME_IF_EXISTS:hpctrain_cuda>)

add_executable(roofline_estimate roofline_estimate.cpp)
target_link_libraries(roofline_estimate PRIVATE hpctrain_models)

# What compare.py runs.
add_custom_target(comparison DEPENDS hpctrain)

if(HPCTRAIN_HAS_CPU)
  add_executable(guards_benchmark guards_benchmark.cpp)
  target_link_libraries(guards_benchmark PRIVATE hpctrain_runtime hpctrain_cpu benchmark::benchmark)

  add_executable(peak_flops peak_flops.cpp)
  target_compile_options(peak_flops PRIVATE -O2 -ffp-contract=fast -Wno-psabi)
  target_link_libraries(peak_flops PRIVATE hpctrain_cpu)

  add_library(mpi_init_clock MODULE mpi_init_clock.cpp)
  target_link_libraries(mpi_init_clock PRIVATE MPI::MPI_CXX)
  add_dependencies(comparison peak_flops mpi_init_clock)
endif()

# What these time is in the libraries.
foreach(name placement_benchmark reading_benchmark all_reduce_benchmark kernel_benchmark roofline_estimate guards_benchmark)
  if(TARGET ${name})
    hpctrain_optimise(${name} g)
  endif()
endforeach()
