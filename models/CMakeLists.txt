file(GLOB_RECURSE sources CONFIGURE_DEPENDS frontends/layers/*.cpp frontends/zoo/*.cpp
  ir/*.cpp ops/*.cpp passes/*.cpp plan/*.cpp weights/*.cpp)
add_library(hpctrain_models STATIC ${sources} backends/cpu/fusions.cpp backends/cuda/fusions.cpp
  backends/scratchpad.cpp backends/shared_table.cpp attention_comparison.cpp compiled_plan.cpp engine.cpp divisors.cpp)
target_link_libraries(hpctrain_models PUBLIC hpctrain_core)
hpctrain_optimise(hpctrain_models 1)
# These go through all the weights at start-up, and vectorise only at that level.
hpctrain_optimise(hpctrain_models 3 engine.cpp divisors.cpp weights/tensor_order.cpp)

add_subdirectory(frontends/pt2)
if(HPCTRAIN_HAS_ONNX)
  add_subdirectory(export)
endif()
if(HPCTRAIN_HAS_CPU)
  add_subdirectory(backends/cpu)
endif()
if(HPCTRAIN_HAS_CUDA)
  add_subdirectory(backends/cuda)
endif()
