target_sources(hpctrain_data PRIVATE
  blocks.cpp composition.cpp field_list.cpp forecast_channels.cpp matches.cpp origins.cpp overlap.cpp part_survey.cpp picks.cpp
  selected_axes.cpp selected_data.cpp selected_survey.cpp selection.cpp series.cpp series_split.cpp sources.cpp variables.cpp)
