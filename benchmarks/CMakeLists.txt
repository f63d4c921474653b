find_package(benchmark REQUIRED)

add_executable(placement_benchmark placement_benchmark.cpp)
target_link_libraries(placement_benchmark PRIVATE hpctrain_placement benchmark::benchmark_main)

if(HPCTRAIN_HAS_CPU)
  add_executable(guards_benchmark guards_benchmark.cpp)
  target_link_libraries(guards_benchmark PRIVATE hpctrain_runtime hpctrain_cpu benchmark::benchmark)
endif()

add_executable(reading_benchmark reading_benchmark.cpp)
target_link_libraries(reading_benchmark PRIVATE hpctrain_config hpctrain_data)
