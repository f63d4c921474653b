#pragma once

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// HDF5 passes on the stored numbers of a virtual dataset's sources, and none of their attributes. This adds what those
/// say to `array`: their packing and missing values, and their order of axes. Throws ExitCode::bad_data if they cannot
/// be read as one array. The caller holds the Lock, and has checked the storage.
void follow_virtual_sources(hid_t dataset, StoredArray& array);

}  // namespace hpctrain::data
