#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

// netCDF's dimensions, which it stores as HDF5's dimension scales. Whoever passes an identifier holds the Lock.

namespace hpctrain::data {

/// The first scale of each axis, or an empty handle. A reference that leads nowhere, as after a copy, counts as none.
std::vector<hdf5::Object> open_scales(hid_t dataset);

/// By the scales or labels of its axes; empty if none has either.
std::vector<Dimension> read_dimensions(hid_t dataset);

/// Gives `dataset` labels from which `read_dimensions` gets these again.
void write_dimensions(hid_t dataset, const std::vector<Dimension>& dimensions);

/// A variable is stored only as far as it was written along an unlimited dimension, but has the length of its scale.
std::vector<int64_t> shape_by_dimensions(hid_t dataset);

/// Whether the file has the attribute that netCDF has written since version 4.4.1.
bool has_netcdf_properties(hid_t dataset);
/// Also in older files.
bool is_netcdf_variable(hid_t dataset);

/// Whether it is a coordinate variable or another dimension scale.
bool is_dimension_scale(hid_t dataset);
/// Whether it stands for a dimension that has no variable, and so holds nothing.
bool is_dimension_placeholder(hid_t dataset);
/// Whether its attributes make it a coordinate of time.
bool holds_times(hid_t dataset);

/// A variable that is named like a dimension, and is not its coordinate, is stored under another name.
std::string stored_path(hid_t file, const std::string& variable);
/// The reverse: the path by which netCDF's users know a dataset.
std::string variable_path(std::string dataset);

}  // namespace hpctrain::data
