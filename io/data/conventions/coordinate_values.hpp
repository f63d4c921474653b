#pragma once

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// pack sets this attribute on a dataset whose samples were times, and are no longer in order.
constexpr const char* mixed_times_attribute = "mixed_times";

/// Adds to the array's dimensions the hashes and times of their coordinates, and the times that its attribute
/// `coordinates` names. A coordinate that cannot be read, or has over 2^22 values, is ignored. The caller holds the
/// Lock.
void survey_coordinates(hid_t dataset, StoredArray& array);

}  // namespace hpctrain::data
