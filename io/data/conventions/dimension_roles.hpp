#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

/// Returns 'x' or 'y' for a horizontal dimension, 'z' for one called so, and otherwise 0.
char direction_of(const std::string& name);

/// Returns a letter from NTCDHW for each of a variable's dimensions, if their names tell enough. Beside horizontal
/// ones, any others such as levels are channels. Time is T where samples are windows or lie along it, and else spatial.
std::optional<std::string> axes_by_dimensions(const std::vector<Dimension>& dimensions, bool has_windows,
                                              bool has_scalar_time);

}  // namespace hpctrain::data
