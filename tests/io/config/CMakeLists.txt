hpctrain_add_gtest(config_test
  SOURCES keys_test.cpp refusals_test.cpp resume_test.cpp round_trip_test.cpp saved_forms_test.cpp settings_test.cpp
    sweep/sweep_draws_test.cpp sweep/sweep_test.cpp
  LIBRARIES hpctrain_config)
target_compile_definitions(config_test PRIVATE HPCTRAIN_CONFIGURATION_PAGE="${PROJECT_SOURCE_DIR}/docs/configuration.md")
