#pragma once

#include "io/hdf5/library.hpp"
#include "io/predictions/prediction_layout.hpp"

namespace hpctrain::predictions {

/// Makes a file of predictions a netCDF-4 file too. Its datasets get dimensions and coordinates, and each variable is a
/// virtual dataset of its channels, which takes no room. The caller holds the Lock. Throws hdf5::Failure.
void add_netcdf_view(hid_t file, const PredictionLayout& layout, const NetcdfView& view);

}  // namespace hpctrain::predictions
