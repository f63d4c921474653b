#pragma once

#include "io/config/settings.hpp"
#include "io/data/index/file_patterns.hpp"
#include "runtime/placement/job_placement.hpp"

namespace hpctrain::startup {

/// Logs where the ranks are placed and what they run with, and checks all that can be known before a device is started:
/// library versions, limits, and that every host sees the shards. All ranks call it. On rank 0 it returns the files
/// that the data's globs match.
data::FoundFiles run_preflight(const config::Settings& settings, const placement::JobPlacement& job_placement,
                               cluster::MpiGroup& ranks, cluster::Diagnostics& diagnostics);

}  // namespace hpctrain::startup
