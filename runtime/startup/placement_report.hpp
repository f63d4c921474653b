#pragma once

#include <string>
#include <vector>

#include "runtime/placement/job_placement.hpp"

namespace hpctrain::startup {

/// A line for each rank, for the log.
std::string placement_table(const std::vector<placement::RankPlacement>& rank_placements);

/// The text of placement.json.
std::string placement_json(const std::vector<placement::RankPlacement>& rank_placements, config::DeviceKind device);

}  // namespace hpctrain::startup
