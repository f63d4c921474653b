add_library(hpctrain_predictions STATIC
  netcdf_view.cpp prediction_file.cpp prediction_layout.cpp prediction_values.cpp prediction_writes.cpp progress.cpp)
target_link_libraries(hpctrain_predictions PUBLIC hpctrain_core hpctrain_files PRIVATE hpctrain_hdf5 PkgConfig::xxHash)
# Every predicted value passes through the loops that convert and check it.
hpctrain_optimise(hpctrain_predictions 3)
