#pragma once

#include <string>

#include "io/hdf5/library.hpp"

// The Well's format: https://polymathic-ai.org/the_well/data_format/

namespace hpctrain::data {

/// Stands for a spatial axis of length 1, along which a field is constant.
inline constexpr char repeated_axis = '=';

/// Returns a letter for each of the dataset's `rank` axes, or none unless it has The Well's attributes. The components
/// of a vector or a tensor are all C. The caller holds the Lock.
std::string axes_in_the_well(hid_t dataset, size_t rank);

}  // namespace hpctrain::data
