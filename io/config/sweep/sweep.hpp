#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/settings.hpp"

namespace hpctrain::config {

struct TrialConfig {
  std::vector<std::string> values;  ///< one for each swept key, as config.resolved.ini would have it
  /// This is input for `deserialize_settings`, with the sweep's own output.dir. It is empty if the values conflict.
  std::string settings;
  std::string conflict;  ///< why the values conflict, if they do
  int64_t epochs = 0;
};

/// A [sweep], expanded into its trials. At least one trial has settings.
struct SweepConfig {
  SearchSettings search;
  std::vector<std::string> keys;  ///< as in "optimizer.lr" and "layers.fc1", in the order written
  std::vector<TrialConfig> trials;
  std::string resolved;  ///< an INI file that gives the same sweep from any folder
  /// Why the trials' scores are in different units; empty if they are not.
  std::string unlike_scores;
  std::string unlike_scores_advice;
};

struct Configuration {
  Settings settings;  ///< for a sweep, those of its first valid trial
  std::optional<SweepConfig> sweep;
};

/// Works like `read_settings`, but also expands a sweep. A warning that applies to several trials is given once.
Configuration read_configuration(const std::filesystem::path& file, const std::vector<std::string>& overrides);

/// Throws one ExitCode::bad_config that names every change which a sweep begun with `stored` cannot take. Both are
/// `Configuration::settings`, with no `auto` resolved. The keys of [sweep] are not compared.
void check_same_sweep(const Settings& stored, const Settings& now);

/// Gives all trials of a sweep that resumes the `stored` way of reading the data, where they leave that to `auto`.
void keep_data_choices(const Settings& stored, Configuration& now);

/// Encodes the sweep for other ranks of the same program.
std::string serialize(const SweepConfig& sweep);
SweepConfig deserialize_sweep(std::string_view bytes);

}  // namespace hpctrain::config
