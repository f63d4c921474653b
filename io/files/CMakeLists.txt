add_library(hpctrain_files STATIC atomic_file.cpp raw_file.cpp safetensors.cpp)
target_link_libraries(hpctrain_files PUBLIC hpctrain_core PRIVATE nlohmann_json::nlohmann_json)
hpctrain_optimise(hpctrain_files 1)
