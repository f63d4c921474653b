hpctrain_add_gtest(report_test
  SOURCES drawing_test.cpp reading_test.cpp LIBRARIES hpctrain_files hpctrain_output hpctrain_report hpctrain_sweep)
