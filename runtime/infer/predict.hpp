#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/startup/startup.hpp"

namespace hpctrain {

struct PredictOptions {
  ConfigSource config;
  std::filesystem::path weights;    ///< as --weights gives it
  std::vector<std::string> inputs;  ///< files or globs
  std::filesystem::path output;
};

/// `config` with stand-ins for the keys that name its own data, which `predict` needs neither set nor valid.
ConfigSource without_data_files(ConfigSource config);

/// Writes a trained model's output for each input, whole or not at all. All ranks call it.
void predict(const PredictOptions& options, MpiGroup& ranks);

}  // namespace hpctrain
