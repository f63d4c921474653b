#pragma once

#include <string>

#include "runtime/startup/startup.hpp"

namespace hpctrain::cli {

struct ModelOptions {
  startup::ConfigSource config;
  bool plan = false;  ///< whether to show the compiled plan in place of the layers
};

/// The model that a new run would train, as a [layers] section. It works alone, uses no device and writes no file.
std::string describe_model(const ModelOptions& options);

}  // namespace hpctrain::cli
