hpctrain_add_gtest(plan_test SOURCES plan_test.cpp step_cost_test.cpp LIBRARIES hpctrain_models)
