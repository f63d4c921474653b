#pragma once

#include <filesystem>

#include "runtime/startup/startup.hpp"

namespace hpctrain::infer {

struct ExportOptions {
  startup::ConfigSource config;
  std::filesystem::path weights;  ///< as --weights gives it
  std::filesystem::path output;
};

/// Writes the trained model as an ONNX file. All ranks call it, and rank 0 does the work. Only a build with libonnx
/// defines it.
void export_model(const ExportOptions& options, cluster::MpiGroup& ranks);

}  // namespace hpctrain::infer
