#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/predictions/prediction_values.hpp"
#include "runtime/startup/startup.hpp"

namespace hpctrain::infer {

struct PredictOptions {
  startup::ConfigSource config;
  std::filesystem::path weights;    ///< as --weights gives it
  std::vector<std::string> inputs;  ///< files or globs
  std::filesystem::path output;
  predictions::Form form{};
  std::optional<int64_t> rollout;
};

/// Returns `config` with placeholders for its data files, which `predict` needs neither set nor valid.
startup::ConfigSource without_data_files(startup::ConfigSource config);

/// Writes a trained model's output for each input, whole or not at all. All ranks call it.
void predict(const PredictOptions& options, cluster::MpiGroup& ranks);

}  // namespace hpctrain::infer
