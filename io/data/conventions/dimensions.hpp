#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

// netCDF stores its dimensions as HDF5's dimension scales. A caller that passes an HDF5 identifier holds the Lock.

namespace hpctrain::data {

/// The first scale of each axis, or an empty handle. A reference that leads nowhere, as after a copy, counts as none.
std::vector<hdf5::Object> open_scales(hid_t dataset);

/// Reads the dimensions from the scales or labels of the axes. The result is empty if no axis has either.
std::vector<Dimension> read_dimensions(hid_t dataset);

/// Gives `dataset` labels from which `read_dimensions` gets these again.
void write_dimensions(hid_t dataset, const std::vector<Dimension>& dimensions);

/// A variable is stored only as far as it was written along an unlimited dimension, but has the length of its scale.
std::vector<int64_t> shape_by_dimensions(hid_t dataset);

/// Whether the file has the attribute that netCDF has written since version 4.4.1.
bool has_netcdf_properties(hid_t dataset);
/// This also recognises files that are too old for that attribute.
bool is_netcdf_variable(hid_t dataset);

/// Whether it is a coordinate variable or another dimension scale.
bool is_dimension_scale(hid_t dataset);
/// Whether it stands for a dimension that has no variable, and so holds nothing.
bool is_dimension_placeholder(hid_t dataset);
/// Whether its attributes make it a coordinate of time.
bool holds_times(hid_t dataset);

/// A variable that is named like a dimension, and is not its coordinate, is stored under another name.
std::string stored_path(hid_t file, const std::string& variable);
/// Inverts `stored_path`, and returns the path by which netCDF's users know a dataset.
std::string variable_path(std::string dataset);

}  // namespace hpctrain::data
