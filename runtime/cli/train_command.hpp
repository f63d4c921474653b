#pragma once

#include "runtime/startup/startup.hpp"

namespace hpctrain {

struct JobOptions {
  ConfigSource config;
  bool fresh = false;
  bool only_check = false;  ///< go through start-up, but train and write nothing
};

/// Takes a run or a sweep through start-up and training to its output files. All ranks call it.
/// `started` is when the process started.
/// Returns success or ExitCode::stopped_early.
ExitCode run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started);

}  // namespace hpctrain
