add_library(hpctrain_cluster STATIC
  arrival_watch.cpp
  attendance.cpp
  findings.cpp
  last_resort.cpp
  launcher.cpp
  mailbox.cpp
  monitor.cpp
  mpi.cpp
  mpi_group.cpp
  node_memory.cpp
  signals.cpp
  watchdog.cpp)
target_link_libraries(hpctrain_cluster PUBLIC hpctrain_core MPI::MPI_CXX)
add_subdirectory(placement)
