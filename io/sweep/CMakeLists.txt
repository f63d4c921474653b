add_library(hpctrain_sweep STATIC leaderboard.cpp sweep_folder.cpp sweep_table.cpp)
target_link_libraries(hpctrain_sweep PUBLIC hpctrain_core PRIVATE hpctrain_files hpctrain_output nlohmann_json::nlohmann_json)
hpctrain_optimise(hpctrain_sweep g)
