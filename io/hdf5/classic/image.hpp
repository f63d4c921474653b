#pragma once

#include <cstdint>
#include <string>

#include "io/hdf5/library.hpp"

// Each of these takes the Lock itself, and throws Failure.

namespace hpctrain::hdf5 {

/// Makes an HDF5 file in memory that shows a classic netCDF file as netCDF-4 would have stored it, so that one body of
/// code knows netCDF's conventions. It has the values of small variables only: those of up to one dimension, and lists
/// of texts. H5Dread fails on the others, which a ClassicFile reads.
Object open_classic_image(const std::string& path);

/// Whether `object` is such an image, or lies in one.
bool in_classic_image(hid_t object);
/// The path of the file that an image shows, and its size when the image was made.
std::string classic_path(hid_t object);
uint64_t classic_bytes(hid_t object);

}  // namespace hpctrain::hdf5
