#pragma once

#include <string>

#include "runtime/startup/startup.hpp"

namespace hpctrain::telemetry {

struct ProfileOptions {
  startup::ConfigSource config;
};

/// Trains for a few steps from the starting weights, and gives tables of where the time went. It leaves the output
/// folder alone. All ranks call it.
std::string profile(const ProfileOptions& options, cluster::MpiGroup& ranks);

}  // namespace hpctrain::telemetry
