#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/data/selections/selection.hpp"
#include "io/hdf5/library.hpp"

// A wildcard stands for any text within one part of a path. A match is known by its captures: what its wildcards stand
// for, with slashes between them.

namespace hpctrain::data {

/// Returns the captures of each path in the file that the selection matches, in the natural order of the paths.
/// Throws hdf5::Failure.
std::vector<std::string> find_matches(hid_t file, const Selection& selection, const std::function<void()>& heartbeat);

/// The selection's dataset for one match.
std::string matched_path(const Selection& selection, std::string_view captures);

}  // namespace hpctrain::data
