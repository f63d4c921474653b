#pragma once

#include <optional>
#include <string>

#include "io/hdf5/library.hpp"

// These read the metadata of MATLAB's version 7.3 files. Callers hold the Lock.

namespace hpctrain::data {

/// A MATLAB array has its axes stored in reverse.
bool is_matlab_array(hid_t dataset);

/// An empty array is stored as the list of its sizes.
bool is_empty_matlab_array(hid_t dataset);

/// What a dataset or group is, if MATLAB stores it as numbers that are not its values: "MATLAB text", for example.
std::optional<std::string> matlab_other_than_numbers(hid_t object);

}  // namespace hpctrain::data
