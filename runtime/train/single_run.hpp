#pragma once

#include "runtime/train/training.hpp"

namespace hpctrain {

/// Starts the hardware, trains one run on all ranks, and tells how it ended. All ranks call it.
/// Returns success or ExitCode::stopped_early.
ExitCode train_single_run(Settings& settings, const RunOptions& run_options, MpiGroup& ranks, Diagnostics& diagnostics);

}  // namespace hpctrain
