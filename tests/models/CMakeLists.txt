hpctrain_add_gtest(graph_test
  SOURCES frontends/layers_test.cpp frontends/zoo_test.cpp passes/arena_test.cpp passes/fusions_test.cpp
    passes/plan_test.cpp passes/step_cost_test.cpp weights/fine_tuning_test.cpp weights/tensors_test.cpp
  LIBRARIES hpctrain_models)
add_subdirectory(operators)
add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
