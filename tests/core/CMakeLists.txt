hpctrain_add_gtest(core_test SOURCES handle_test.cpp numbers_test.cpp text_test.cpp LIBRARIES hpctrain_core)
