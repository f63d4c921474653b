#pragma once

#include <string>

#include "models/plan/plan.hpp"

namespace hpctrain::models {

/// A step in words, for a profile or a benchmark.
struct StepName {
  std::string phase;  ///< "forward", "backward" or "update"
  std::string layer;  ///< empty for the loss and the update
  std::string kind;   ///< as in "conv", "conv weights" or "batchnorm+add+relu"
};

StepName name_step(const Program& program, size_t index, const Graph& graph);

}  // namespace hpctrain::models
