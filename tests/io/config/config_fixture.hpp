#pragma once

#include <string>
#include <vector>

#include "io/config/config.hpp"
#include "io/config/sweep/sweep.hpp"
#include "tests/io/files/scratch.hpp"

namespace hpctrain::config {

using Overrides = std::vector<std::string>;

/// Four lines.
inline const std::string least_config = "[data]\ntrain = t.h5\n[model]\nname = mlp\n";

class ConfigTest : public scratch::FolderTest {
 protected:
  Settings read(const std::string& text, const Overrides& overrides = {}) const {
    return read_settings(put("run.ini", text), overrides);
  }
  Settings with(const Overrides& overrides) const { return read(least_config, overrides); }
  std::string refused(const std::string& text, const Overrides& overrides = {}) const {
    return scratch::refusal(ExitCode::bad_config, [&] { read(text, overrides); });
  }
};

/// Six lines, of which the last is the heading.
inline const std::string least_sweep = "[data]\ntrain = t.h5\nvalidation = v.h5\n[model]\nname = mlp\n[sweep]\n";

class SweepTest : public ConfigTest {
 protected:
  using Texts = std::vector<std::string>;

  Configuration configuration(const std::string& text, const Overrides& overrides = {}) const {
    return read_configuration(put("run.ini", text), overrides);
  }
  SweepConfig sweep(const std::string& lines, const Overrides& overrides = {}) const {
    return configuration(least_sweep + lines, overrides).sweep.value();
  }
  /// Each trial's value of one key.
  static Texts column(const SweepConfig& sweep, size_t key = 0) {
    Texts values;
    for (const TrialConfig& trial : sweep.trials) values.push_back(trial.values.at(key));
    return values;
  }
};

}  // namespace hpctrain::config
