#pragma once

#include "runtime/train/training.hpp"

namespace hpctrain::train {

/// Starts the hardware, trains one run on all ranks, and tells how it ended. All ranks call it.
/// Returns success or ExitCode::stopped_early.
ExitCode train_single_run(config::Settings& settings, const RunOptions& run_options, cluster::MpiGroup& ranks,
                          cluster::Diagnostics& diagnostics);

}  // namespace hpctrain::train
