#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/config/sweep/sweep.hpp"
#include "runtime/cluster/arrival_watch.hpp"
#include "runtime/cluster/mpi_group.hpp"

// What comes before the Hardware, for every command that runs a model on the ranks.

namespace hpctrain::startup {

/// A configuration as the command line gives it.
struct ConfigSource {
  std::filesystem::path file;
  std::vector<std::string> overrides;
};

/// The deadline for the job's ranks to arrive, which a rank must find without the others.
cluster::ArrivalWatch::Options arrival_options(const ConfigSource& config);

/// Checks that the launcher's ranks are all here, and gives each the configuration and its timeout. All ranks call it.
config::Configuration share_configuration(const ConfigSource& config, cluster::MpiGroup& ranks);

/// Between the stages of start-up: ends the job with ExitCode::stopped_early if any rank has been signalled.
void stop_if_signalled(RankGroup& ranks);

}  // namespace hpctrain::startup
