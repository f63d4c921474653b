#pragma once

#include <filesystem>
#include <string>

#include "runtime/startup/startup.hpp"

namespace hpctrain::infer {

struct EvaluateOptions {
  startup::ConfigSource config;
  std::filesystem::path weights;  ///< as --weights gives it
};

/// Returns the validation record of a trained model, as a line of JSON. It writes no file. All ranks call it.
std::string evaluate(const EvaluateOptions& options, cluster::MpiGroup& ranks);

}  // namespace hpctrain::infer
