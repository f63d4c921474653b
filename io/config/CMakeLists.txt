add_library(hpctrain_config STATIC
  augment_codec.cpp config.cpp consistency.cpp describe.cpp draft.cpp ini.cpp keys.cpp number_codecs.cpp resume.cpp
  spelling.cpp text_codecs.cpp text_file.cpp values.cpp)
target_link_libraries(hpctrain_config PUBLIC hpctrain_core)
# It runs once, on a few lines; optimising the table's many small functions would only lengthen the build.
target_compile_options(hpctrain_config PRIVATE $<$<CONFIG:Release>:-O0>)
