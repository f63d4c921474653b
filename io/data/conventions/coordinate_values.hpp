#pragma once

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// The attribute by which pack says that a dataset's samples were times, and are no longer in their order.
constexpr const char* mixed_times_attribute = "mixed_times";

/// Adds to the array's dimensions what the values of their coordinates say, and the times that its attribute
/// `coordinates` names. A coordinate that cannot be read, or has over 2^22 values, says nothing. The caller holds the
/// Lock.
void survey_coordinates(hid_t dataset, StoredArray& array);

}  // namespace hpctrain::data
