#pragma once

#include <string>

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// Reads the attribute `axes` of the array's dataset; empty if there is none, or if it is another program's, as NeXus's
/// "x:y" and ImageJ's "zyx" are. The caller holds the Lock.
std::string read_axes_attribute(hid_t dataset, const StoredArray& array);

}  // namespace hpctrain::data
