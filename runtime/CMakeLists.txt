add_compile_definitions(
  HPCTRAIN_HAS_CPU=$<BOOL:${HPCTRAIN_HAS_CPU}>
  HPCTRAIN_HAS_CUDA=$<BOOL:${HPCTRAIN_HAS_CUDA}>
  HPCTRAIN_VERSION="${PROJECT_VERSION}")

add_subdirectory(cluster)

add_library(hpctrain_runtime STATIC
  collectives/host_exchange.cpp
  collectives/mpi_collective.cpp
  collectives/network_sum.cpp
  collectives/summand.cpp
  collectives/warm_up.cpp
  infer/evaluate.cpp
  infer/predict.cpp
  infer/prediction_sink.cpp
  infer/predictor.cpp
  infer/trained_model.cpp
  infer/trained_weights.cpp
  profile/host_timeline.cpp
  profile/profile.cpp
  profile/profile_table.cpp
  profile/step_meter.cpp
  sweep/groups.cpp
  sweep/sweep.cpp
  sweep/sweep_store.cpp
  sweep/trial_runner.cpp
  sweep/trial_settings.cpp
  train/attempt_log.cpp
  train/background_task.cpp
  train/batch_stream.cpp
  train/best_model.cpp
  train/bucket_sums.cpp
  train/course.cpp
  train/data.cpp
  train/data_guard.cpp
  train/deal.cpp
  train/futile_training.cpp
  train/hardware.cpp
  train/health.cpp
  train/held_out.cpp
  train/lone_run.cpp
  train/memory_budget.cpp
  train/recorder.cpp
  train/reporter.cpp
  train/run_store.cpp
  train/saved_tensors.cpp
  train/saver.cpp
  train/schedule.cpp
  train/setup.cpp
  train/sizing.cpp
  train/start_up.cpp
  train/stepper.cpp
  train/task_builder.cpp
  train/time_budget.cpp
  train/trainer.cpp
  train/training.cpp
  train/training_record.cpp
  train/validator.cpp
  train/weight_check.cpp
  train/weights.cpp)
target_link_libraries(hpctrain_runtime
  PUBLIC hpctrain_cluster hpctrain_placement hpctrain_models hpctrain_config hpctrain_data hpctrain_files hpctrain_output
    hpctrain_checkpoint hpctrain_predictions hpctrain_sweep hpctrain_report
  PRIVATE PkgConfig::xxHash hpctrain_hdf5 nlohmann_json::nlohmann_json)
add_subdirectory(check)
add_subdirectory(preflight)
set_source_files_properties(collectives/summand.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
if(HPCTRAIN_HAS_CPU)
  target_link_libraries(hpctrain_runtime PRIVATE hpctrain_cpu oneDNN)
endif()
if(HPCTRAIN_HAS_CUDA)
  target_sources(hpctrain_runtime PRIVATE collectives/nccl_collective.cpp profile/gpu_timeline.cpp)
  target_link_libraries(hpctrain_runtime PRIVATE hpctrain_cuda cuDNN NCCL CUDA::cudart)
endif()

add_executable(hpctrain cli/arguments.cpp cli/main.cpp cli/model_command.cpp cli/result_output.cpp
  cli/train_command.cpp)
target_link_libraries(hpctrain PRIVATE hpctrain_runtime hpctrain_tools CLI11::CLI11)
set_target_properties(hpctrain PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(HPCTRAIN_ROOT_LINK)
  # A target of its own, so that the link follows whichever build ran last, even one with nothing to do.
  file(RELATIVE_PATH program "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}/hpctrain")
  add_custom_target(root_link ALL
    COMMAND ${CMAKE_COMMAND} -E create_symlink "${program}" "${PROJECT_SOURCE_DIR}/hpctrain" VERBATIM)
  add_dependencies(root_link hpctrain)
endif()
