add_library(hpctrain_output STATIC metrics_log.cpp output_folder.cpp)
target_link_libraries(hpctrain_output PUBLIC hpctrain_core PRIVATE nlohmann_json::nlohmann_json)
