#pragma once

#include "io/tools/inspect/file_sets.hpp"

namespace hpctrain::tools {

/// Sets `is_coordinate` of the datasets that say where or when the others' values are, by their attributes, their
/// names, or values that only run along one axis of another dataset.
void find_coordinates(FileSet& set);

}  // namespace hpctrain::tools
