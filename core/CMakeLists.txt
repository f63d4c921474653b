add_library(hpctrain_core STATIC batch.cpp columns.cpp console.cpp error.cpp log.cpp random.cpp ranges.cpp resource_limits.cpp shape.cpp
  text.cpp)
target_include_directories(hpctrain_core PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(hpctrain_core PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog)
