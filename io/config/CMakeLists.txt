add_library(hpctrain_config STATIC
  config.cpp consistency.cpp describe.cpp differences.cpp field_consistency.cpp key_names.cpp keys.cpp raw_config.cpp reading.cpp resume.cpp
  section_keys.cpp settings.cpp values/data_parsers.cpp
  sweep/draws.cpp sweep/sweep.cpp sweep/swept_key.cpp sweep/trials.cpp syntax/ini.cpp syntax/spelling.cpp
  syntax/text_file.cpp trained.cpp values/augment_parser.cpp values/loss_parser.cpp values/number_parsers.cpp
  values/patch_parser.cpp values/text_parsers.cpp values/values.cpp)
target_link_libraries(hpctrain_config PUBLIC hpctrain_core PRIVATE Iconv::Iconv PkgConfig::xxHash)
# It runs once, on a few lines; optimising the table's many small functions would only lengthen the build.
hpctrain_optimise(hpctrain_config g)
