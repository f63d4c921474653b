pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

add_library(hpctrain_placement STATIC
  cpu_sets.cpp
  environment.cpp
  exchange.cpp
  gpu_lists.cpp
  host_gpus.cpp
  host_lock.cpp
  hosts.cpp
  matching.cpp
  nvml.cpp
  placement.cpp
  report.cpp
  reservation.cpp
  review.cpp
  seating.cpp
  shortage.cpp
  topology.cpp)
target_link_libraries(hpctrain_placement PUBLIC hpctrain_cluster PkgConfig::hwloc PRIVATE ${CMAKE_DL_LIBS})
if(HPCTRAIN_HAS_CPU)
  target_link_libraries(hpctrain_placement PRIVATE OpenMP::OpenMP_CXX)
endif()
if(HPCTRAIN_HAS_CUDA)
  target_link_libraries(hpctrain_placement PRIVATE hpctrain_cuda)
endif()
