target_sources(hpctrain_data PRIVATE
  axes_attribute.cpp axis_order.cpp cf_attributes.cpp coordinate_order.cpp coordinate_values.cpp dimensions.cpp
  file_pairing.cpp matlab.cpp newer_format.cpp number_types.cpp packing.cpp time_series.cpp time_units.cpp
  dimension_roles.cpp missing_marks.cpp the_well.cpp unpacking.cpp virtual_sources.cpp)
