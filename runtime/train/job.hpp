#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/cluster/arrival_watch.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain {

struct JobOptions {
  std::filesystem::path config;
  std::vector<std::string> overrides;
  bool fresh = false;
  bool only_check = false;  ///< go through start-up, but train and write nothing
};

/// The deadline for the job's ranks to arrive, which a rank must find without the others.
ArrivalWatch::Terms arrival_terms(const JobOptions& options);

/// Takes a configuration through start-up and training to its output files. All ranks call it.
/// `started` is when the process started.
/// Returns success or ExitCode::stopped_early.
ExitCode run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started);

}  // namespace hpctrain
