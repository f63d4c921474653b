pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)

add_library(hpctrain_placement STATIC
  cpu_sets.cpp
  exchange.cpp
  gpu_diagnostics.cpp
  gpu_lists.cpp
  host/environment.cpp
  host/host_lock.cpp
  host/nvml.cpp
  host/reservation.cpp
  host/topology.cpp
  host_checks.cpp
  host_gpus.cpp
  hosts.cpp
  job_placement.cpp
  matching.cpp
  placement.cpp
  report.cpp)
target_link_libraries(hpctrain_placement PUBLIC hpctrain_cluster PkgConfig::hwloc PRIVATE ${CMAKE_DL_LIBS})
if(HPCTRAIN_HAS_CPU)
  target_link_libraries(hpctrain_placement PRIVATE OpenMP::OpenMP_CXX)
endif()
if(HPCTRAIN_HAS_CUDA)
  target_link_libraries(hpctrain_placement PRIVATE hpctrain_cuda)
endif()
hpctrain_optimise(hpctrain_placement 1)
