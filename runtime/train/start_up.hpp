#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/config/settings.hpp"
#include "runtime/cluster/arrival_watch.hpp"
#include "runtime/cluster/mpi_group.hpp"

// What comes before the Hardware, for every command that runs a model on the ranks.

namespace hpctrain {

/// A configuration as the command line gives it.
struct ConfigSource {
  std::filesystem::path file;
  std::vector<std::string> overrides;
};

/// The deadline for the job's ranks to arrive, which a rank must find without the others.
ArrivalWatch::Terms arrival_terms(const ConfigSource& config);

/// Checks that the launcher's ranks are all here, and gives each the settings and their timeout. All ranks call it.
Settings share_settings(const ConfigSource& config, MpiGroup& ranks);

}  // namespace hpctrain
