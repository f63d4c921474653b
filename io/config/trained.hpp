#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/config/sweep/sweep.hpp"

// Weights record the settings of their training. A configuration for `evaluate` or `predict` is checked against them.

namespace hpctrain::config {

class RawConfig;

/// Returns the model, and every setting that affects its inputs, outputs and scores, for `settings_from_ini`. It has no
/// paths.
std::string describe_training(const Settings& settings);

/// How some weights were trained.
struct TrainedSettings {
  Settings settings;
  std::string source;    ///< the file that says so
  bool own_run = false;  ///< whether they are in the configuration's own output.dir
};

/// A configuration that may omit any setting that the weights record.
class InferenceConfig {
 public:
  /// Throws as `read_settings` does, but only for what is wrong whatever the weights.
  InferenceConfig(const std::filesystem::path& file, const std::vector<std::string>& overrides);
  ~InferenceConfig();

  /// Returns the configuration before the weights complete it, which is enough to find them.
  const Configuration& as_written() const { return written_; }

  /// Completes and checks `settings`, which are those written or a trial's. What only `trained` states is taken from
  /// it, and --set overrides it. A file that states another value is ExitCode::bad_config, except that those which
  /// only shape the scores are overruled unless the model is `scored`.
  Settings settle(Settings settings, const std::optional<TrainedSettings>& trained, bool scored);

 private:
  std::unique_ptr<config::RawConfig> raw_config_;
  Configuration written_;
};

}  // namespace hpctrain::config
