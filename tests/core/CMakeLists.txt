hpctrain_add_gtest(core_test
  SOURCES console_test.cpp handle_test.cpp message_test.cpp numbers_test.cpp ranges_test.cpp text_test.cpp
  LIBRARIES hpctrain_core)
