add_library(hpctrain_output STATIC attempts.cpp metrics_log.cpp output_folder.cpp slices.cpp)
target_link_libraries(hpctrain_output PUBLIC hpctrain_core PRIVATE hpctrain_files nlohmann_json::nlohmann_json)
hpctrain_optimise(hpctrain_output 1)

if(HPCTRAIN_HAS_TENSORBOARD)
  add_subdirectory(tensorboard)
endif()
