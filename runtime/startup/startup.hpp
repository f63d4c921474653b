#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/config/sweep/sweep.hpp"
#include "runtime/cluster/arrival_watch.hpp"
#include "runtime/cluster/mpi_group.hpp"

// These are the stages of start-up before the Hardware, for every command that runs a model on the ranks.

namespace hpctrain::startup {

/// A configuration as the command line gives it.
struct ConfigSource {
  std::filesystem::path file;
  std::vector<std::string> overrides;
};

/// Returns the deadline for MPI_Init, which each rank must read from the configuration by itself.
cluster::ArrivalWatch::Options arrival_options(const ConfigSource& config);

/// Checks that the launcher's ranks are all here, and gives each the configuration and its timeout. All ranks call it.
config::Configuration share_configuration(const ConfigSource& config, cluster::MpiGroup& ranks);

/// Ends the job with ExitCode::stopped_early if any rank has been signalled. It is called between stages of start-up.
void stop_if_signalled(RankGroup& ranks);

}  // namespace hpctrain::startup
