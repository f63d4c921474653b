#pragma once

#include <string>
#include <vector>

#include "runtime/placement/job_placement.hpp"

namespace hpctrain {

/// A line for each rank, for the log.
std::string placement_table(const std::vector<RankPlacement>& rank_placements);

/// The text of placement.json.
std::string placement_json(const std::vector<RankPlacement>& rank_placements, DeviceKind device);

}  // namespace hpctrain
