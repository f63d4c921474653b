#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/config/raw_config.hpp"

namespace hpctrain::config {

/// Returns a configuration file after `overrides` ("SECTION.KEY=VALUE"), with all its names checked. It reads the file
/// once, since that may be a pipe.
RawConfig read_raw_config(const std::filesystem::path& file, const std::vector<std::string>& overrides);

}  // namespace hpctrain::config
