#pragma once

#include "io/config/sweep/sweep.hpp"
#include "runtime/train/training.hpp"

namespace hpctrain {

/// Starts the hardware, splits the ranks into groups, trains the trials rung by rung, and tells how they rank. `first`
/// are the settings of the first trial. All ranks call it. Returns success or ExitCode::stopped_early.
ExitCode train_sweep(const SweepConfig& config, const Settings& first, const RunOptions& run_options, MpiGroup& job,
                     Diagnostics& diagnostics);

}  // namespace hpctrain
