#pragma once

#include "io/config/settings.hpp"
#include "io/data/index/file_patterns.hpp"
#include "runtime/placement/job_placement.hpp"

namespace hpctrain {

/// Logs where the ranks sit and what they run with, and checks all that can be known before a device is started:
/// library versions, limits, and that every host sees the shards. All ranks call it.
/// On rank 0 it gives the files that the data's globs match.
FoundFiles run_preflight(const Settings& settings, const JobPlacement& job_placement, MpiGroup& ranks,
                         Diagnostics& diagnostics);

}  // namespace hpctrain
