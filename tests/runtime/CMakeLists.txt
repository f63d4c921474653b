hpctrain_add_gtest(runtime_test
  SOURCES attendance_test.cpp deal_test.cpp findings_test.cpp health_test.cpp saving_test.cpp schedule_test.cpp
  LIBRARIES hpctrain_runtime)
