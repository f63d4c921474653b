add_library(hpctrain_cluster STATIC
  arrival_watch.cpp
  control_channel.cpp
  crash_handler.cpp
  diagnostics.cpp
  launcher.cpp
  monitor.cpp
  mpi.cpp
  mpi_group.cpp
  node_memory.cpp
  rank_status.cpp
  signals.cpp
  watchdog.cpp)
target_link_libraries(hpctrain_cluster PUBLIC hpctrain_core MPI::MPI_CXX)
