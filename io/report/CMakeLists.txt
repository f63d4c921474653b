set(drawing
  confusion_section.cpp drawing/chart.cpp drawing/layout.cpp drawing/markup.cpp drawing/style_sheet.cpp
  drawing/words.cpp placement_section.cpp report.cpp restarts_section.cpp run_charts.cpp run_page.cpp
  settings_section.cpp sweep_charts.cpp sweep_page.cpp time_section.cpp)
add_library(hpctrain_report STATIC ${drawing} drawing/curve.cpp run_files.cpp drawing/scale.cpp throughput.cpp)
target_link_libraries(hpctrain_report
  PUBLIC hpctrain_core
  PRIVATE hpctrain_config hpctrain_files hpctrain_output hpctrain_sweep nlohmann_json::nlohmann_json)
# Only the other files do much for each logged step. Optimising these would mostly lengthen the build.
set_source_files_properties(${drawing} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O0>)
