add_compile_definitions(
  HPCTRAIN_HAS_CPU=$<BOOL:${HPCTRAIN_HAS_CPU}>
  HPCTRAIN_HAS_CUDA=$<BOOL:${HPCTRAIN_HAS_CUDA}>
  HPCTRAIN_VERSION="${PROJECT_VERSION}")

add_subdirectory(cluster)
add_subdirectory(placement)

add_library(hpctrain_runtime STATIC
  checkpoint/best_model.cpp
  checkpoint/input_layouts.cpp
  checkpoint/run_store.cpp
  checkpoint/saved_tensors.cpp
  checkpoint/saver.cpp
  checkpoint/training_record.cpp
  checkpoint/weights.cpp
  collectives/bucket_all_reduce.cpp
  collectives/host_exchange.cpp
  collectives/mpi_collective.cpp
  collectives/network_all_reduce.cpp
  collectives/host_span.cpp
  collectives/warm_up.cpp
  infer/evaluate.cpp
  infer/predict.cpp
  infer/prediction_format.cpp
  infer/prediction_sink.cpp
  infer/predictor.cpp
  infer/trained_model.cpp
  infer/trained_weights.cpp
  outputs/blender.cpp
  outputs/inference.cpp
  outputs/output_stream.cpp
  startup/attention_trial.cpp
  startup/data.cpp
  startup/futile_training.cpp
  startup/hardware.cpp
  startup/held_out.cpp
  startup/memory_budget.cpp
  startup/setup.cpp
  startup/sizing.cpp
  startup/smaller_patch.cpp
  startup/startup.cpp
  startup/task_builder.cpp
  sweep/groups.cpp
  sweep/sweep.cpp
  sweep/sweep_store.cpp
  sweep/trial_runner.cpp
  sweep/trial_settings.cpp
  telemetry/attempt_log.cpp
  telemetry/health.cpp
  telemetry/host_timeline.cpp
  telemetry/profile.cpp
  telemetry/profile_table.cpp
  telemetry/reporter.cpp
  telemetry/step_meter.cpp
  train/background_task.cpp
  train/batch_partition.cpp
  train/batch_stream.cpp
  train/data_guard.cpp
  train/graph_capturer.cpp
  train/schedule.cpp
  train/single_run.cpp
  train/stepper.cpp
  train/stop_criteria.cpp
  train/time_budget.cpp
  train/trainer.cpp
  train/training.cpp
  train/weight_check.cpp
  validation/baseline.cpp
  validation/head_scorer.cpp
  validation/host_loss.cpp
  validation/host_validator.cpp
  validation/overlap_metrics.cpp
  validation/ranking.cpp
  validation/sample_validator.cpp
  validation/slice_recorder.cpp
  validation/totals.cpp
  validation/validator.cpp)
target_link_libraries(hpctrain_runtime
  PUBLIC hpctrain_cluster hpctrain_placement hpctrain_models hpctrain_config hpctrain_data hpctrain_files hpctrain_output
    hpctrain_checkpoint hpctrain_predictions hpctrain_sweep hpctrain_report
  PRIVATE PkgConfig::xxHash hpctrain_hdf5 hpctrain_pt2 nlohmann_json::nlohmann_json)
add_subdirectory(check)
add_subdirectory(startup)
hpctrain_optimise(hpctrain_runtime 1)
hpctrain_optimise(hpctrain_runtime 3 collectives/host_span.cpp infer/prediction_format.cpp outputs/blender.cpp
  validation/baseline.cpp validation/host_loss.cpp validation/ranking.cpp)
if(HPCTRAIN_HAS_CPU)
  target_link_libraries(hpctrain_runtime PRIVATE hpctrain_cpu oneDNN)
endif()
if(HPCTRAIN_HAS_CUDA)
  target_sources(hpctrain_runtime PRIVATE collectives/nccl_collective.cpp telemetry/gpu_timeline.cpp)
  target_link_libraries(hpctrain_runtime PRIVATE hpctrain_cuda cuDNN NCCL CUDA::cudart)
endif()
target_compile_definitions(hpctrain_runtime PRIVATE HPCTRAIN_HAS_TENSORBOARD=$<BOOL:${HPCTRAIN_HAS_TENSORBOARD}>)
if(HPCTRAIN_HAS_TENSORBOARD)
  target_link_libraries(hpctrain_runtime PRIVATE hpctrain_tensorboard)
endif()

add_executable(hpctrain cli/arguments.cpp cli/main.cpp cli/model_command.cpp cli/result_output.cpp
  cli/train_command.cpp)
target_link_libraries(hpctrain PRIVATE hpctrain_runtime hpctrain_tools CLI11::CLI11)
hpctrain_optimise(hpctrain g)
target_compile_definitions(hpctrain PRIVATE HPCTRAIN_HAS_ONNX=$<BOOL:${HPCTRAIN_HAS_ONNX}>)
if(HPCTRAIN_HAS_ONNX)
  target_sources(hpctrain PRIVATE infer/export.cpp)
  target_link_libraries(hpctrain PRIVATE hpctrain_export)
endif()
set_target_properties(hpctrain PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(HPCTRAIN_ROOT_LINK)
  # A target of its own, so that the link follows whichever build ran last, even one with nothing to do.
  file(RELATIVE_PATH program "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}/hpctrain")
  add_custom_target(root_link ALL
    COMMAND ${CMAKE_COMMAND} -E create_symlink "${program}" "${PROJECT_SOURCE_DIR}/hpctrain" VERBATIM)
  add_dependencies(root_link hpctrain)
endif()
