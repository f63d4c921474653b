#pragma once

#include <string>
#include <vector>

#include "io/config/raw_config.hpp"
#include "io/config/settings.hpp"

namespace hpctrain::config {

/// Throws ExitCode::bad_config for settings that contradict each other. `raw_config` is where they came from.
void check_consistency(const Settings& settings, const RawConfig& raw_config);
/// The part of that which is about scaling, weights, forecasts and the sections [data.NAME].
void check_fields(const Settings& settings, const RawConfig& raw_config);

/// A key that was given but has no effect. That is no error, so that one --set can switch a file's optimizer.
struct IdleKey {
  std::string name;
  std::string problem;
  std::string advice;
};
std::vector<IdleKey> idle_keys(const Settings& settings, const RawConfig& raw_config);

}  // namespace hpctrain::config
