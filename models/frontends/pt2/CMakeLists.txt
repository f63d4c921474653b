file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(hpctrain_pt2 STATIC ${sources})
target_link_libraries(hpctrain_pt2 PUBLIC hpctrain_models
  PRIVATE PkgConfig::libzip PkgConfig::xxHash nlohmann_json::nlohmann_json)
hpctrain_optimise(hpctrain_pt2 1)
