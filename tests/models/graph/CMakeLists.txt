hpctrain_add_gtest(graph_test SOURCES fine_tuning_test.cpp graph_test.cpp zoo_test.cpp LIBRARIES hpctrain_models)
