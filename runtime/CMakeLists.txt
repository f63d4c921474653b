add_library(hpctrain_runtime STATIC
  cluster/attendance.cpp
  cluster/launcher.cpp
  cluster/mailbox.cpp
  cluster/monitor.cpp
  cluster/mpi.cpp
  cluster/mpi_group.cpp
  collectives/mpi_collective.cpp
  collectives/warm_up.cpp
  train/batch_stream.cpp
  train/data.cpp
  train/deal.cpp
  train/hardware.cpp
  train/job.cpp
  train/reporter.cpp
  train/schedule.cpp
  train/sizing.cpp
  train/stepper.cpp
  train/task_builder.cpp
  train/trainer.cpp)
target_link_libraries(hpctrain_runtime
  PUBLIC hpctrain_models hpctrain_config hpctrain_data hpctrain_files hpctrain_output MPI::MPI_CXX)
target_compile_definitions(hpctrain_runtime
  PUBLIC HPCTRAIN_HAS_CPU=$<BOOL:${HPCTRAIN_HAS_CPU}> HPCTRAIN_HAS_CUDA=$<TARGET_EXISTS:hpctrain_cuda>)
if(HPCTRAIN_HAS_CPU)
  target_link_libraries(hpctrain_runtime PRIVATE hpctrain_cpu)
endif()
if(TARGET hpctrain_cuda)
  target_sources(hpctrain_runtime PRIVATE collectives/nccl_collective.cpp)
  target_link_libraries(hpctrain_runtime PRIVATE hpctrain_cuda NCCL CUDA::cudart)
endif()

add_executable(hpctrain cli/arguments.cpp cli/main.cpp)
target_link_libraries(hpctrain PRIVATE hpctrain_runtime hpctrain_tools CLI11::CLI11)
target_compile_definitions(hpctrain PRIVATE HPCTRAIN_VERSION="${PROJECT_VERSION}")
set_target_properties(hpctrain PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(HPCTRAIN_ROOT_LINK)
  # A target of its own, so that the link follows whichever build ran last, even one with nothing to do.
  file(RELATIVE_PATH program "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}/hpctrain")
  add_custom_target(root_link ALL
    COMMAND ${CMAKE_COMMAND} -E create_symlink "${program}" "${PROJECT_SOURCE_DIR}/hpctrain" VERBATIM)
  add_dependencies(root_link hpctrain)
endif()
