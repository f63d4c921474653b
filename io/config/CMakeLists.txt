add_library(hpctrain_config STATIC
  augment_codec.cpp config.cpp consistency.cpp describe.cpp differences.cpp draft.cpp draws.cpp ini.cpp key_names.cpp
  keys.cpp number_codecs.cpp reading.cpp resume.cpp spelling.cpp sweep.cpp swept_key.cpp text_codecs.cpp text_file.cpp
  trained.cpp trials.cpp values.cpp)
target_link_libraries(hpctrain_config PUBLIC hpctrain_core PRIVATE PkgConfig::xxHash)
# It runs once, on a few lines; optimising the table's many small functions would only lengthen the build.
target_compile_options(hpctrain_config PRIVATE $<$<CONFIG:Release>:-O0>)
