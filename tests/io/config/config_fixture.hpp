#pragma once

#include <string>
#include <vector>

#include "io/config/config.hpp"
#include "tests/io/files/scratch.hpp"

namespace hpctrain {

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

}  // namespace hpctrain
