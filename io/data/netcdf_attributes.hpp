#pragma once

#include "io/data/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain {

/// Sets the array's `packing` from the dataset's attributes, and makes its `type` unsigned if they say that it is.
/// The caller holds the Lock.
void read_netcdf_attributes(hid_t dataset, StoredArray& array);

}  // namespace hpctrain
