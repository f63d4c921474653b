#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/cluster/clock.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain {

struct JobOptions {
  std::filesystem::path config;
  std::vector<std::string> overrides;
  bool fresh = false;
};

/// Takes a configuration through start-up and training to its output files. All ranks call it.
/// `started` is when the process started.
void run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started);

}  // namespace hpctrain
