#pragma once

#include "runtime/startup/startup.hpp"

namespace hpctrain::cli {

struct JobOptions {
  startup::ConfigSource config;
  bool fresh = false;
  bool only_check = false;  ///< go through start-up, but train and write nothing
};

/// Takes a run or a sweep through start-up and training to its output files. All ranks call it.
/// `started` is when the process started.
/// Returns success or ExitCode::stopped_early.
ExitCode run_job(const JobOptions& options, cluster::MpiGroup& ranks, cluster::Clock::time_point started);

}  // namespace hpctrain::cli
