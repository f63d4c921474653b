if(TARGET hpctrain_cpu)
  hpctrain_add_gtest(reference_step_test SOURCES reference_step_test.cpp LIBRARIES hpctrain_runtime hpctrain_cpu)
endif()
