#pragma once

#include "io/config/sweep/sweep.hpp"
#include "runtime/train/training.hpp"

namespace hpctrain::sweep {

/// Starts the hardware, splits the ranks into groups, trains the trials rung by rung, and prints their ranking. `first`
/// are the settings of the first trial. All ranks call it. Returns success or ExitCode::stopped_early.
ExitCode train_sweep(const config::SweepConfig& config, const config::Settings& first,
                     const train::RunOptions& run_options, cluster::MpiGroup& job, cluster::Diagnostics& diagnostics);

}  // namespace hpctrain::sweep
