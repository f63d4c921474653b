add_library(hpctrain_models STATIC
  compiled_plan.cpp
  engine.cpp
  frontends/zoo/convnet.cpp
  frontends/zoo/cosmoflow.cpp
  frontends/zoo/mlp.cpp
  frontends/zoo/resnet.cpp
  frontends/zoo/unet.cpp
  frontends/zoo/zoo.cpp
  graph/definition.cpp
  graph/fine_tuning.cpp
  graph/graph.cpp
  graph/layer_kinds.cpp
  graph/layer_words.cpp
  graph/listing.cpp
  graph/tensor_order.cpp
  graph/tensors.cpp
  graph/window_layers.cpp
  graph/wrapped_names.cpp
  plan/arena.cpp
  plan/fusion.cpp
  plan/lowering.cpp
  plan/plan.cpp
  plan/program_writer.cpp
  plan/state_layout.cpp
  plan/step_cost.cpp
  plan/step_name.cpp
  plan/task.cpp
  plan/tensor_layout.cpp)
target_link_libraries(hpctrain_models PUBLIC hpctrain_core)
# These go through all the weights at start-up, and vectorise only at that level.
hpctrain_optimise(hpctrain_models 3 engine.cpp graph/tensor_order.cpp)

if(HPCTRAIN_HAS_CPU)
  add_subdirectory(backends/cpu)
endif()
if(HPCTRAIN_HAS_CUDA)
  add_subdirectory(backends/cuda)
endif()
