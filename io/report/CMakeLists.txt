add_library(hpctrain_report STATIC
  confusion_section.cpp drawing/chart.cpp drawing/curve.cpp drawing/layout.cpp drawing/markup.cpp drawing/scale.cpp
  drawing/style_sheet.cpp drawing/words.cpp errors_section.cpp
  placement_section.cpp report.cpp restarts_section.cpp run_charts.cpp
  run_files.cpp run_page.cpp settings_section.cpp slices_section.cpp sweep_charts.cpp sweep_page.cpp
  throughput.cpp time_section.cpp)
target_link_libraries(hpctrain_report
  PUBLIC hpctrain_core
  PRIVATE hpctrain_config hpctrain_files hpctrain_output hpctrain_sweep nlohmann_json::nlohmann_json)
hpctrain_optimise(hpctrain_report 1)
