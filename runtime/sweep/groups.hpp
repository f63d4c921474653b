#pragma once

#include <cstdint>
#include <vector>

namespace hpctrain::sweep {

/// Splits ranks into groups of `size`, as many of them within a node as can be. `nodes` has a number for each rank's
/// node. Ranks ascend in a group, and groups by their first. Throws ExitCode::bad_config if ranks would be left over.
std::vector<std::vector<int>> form_groups(const std::vector<int>& nodes, int64_t size);

}  // namespace hpctrain::sweep
