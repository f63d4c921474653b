#pragma once

#include <vector>

#include "models/passes/batch_fields.hpp"

namespace hpctrain::models::passes {

/// What the model gives at one step.
struct StepOutputs {
  Values heads;
  /// For a residual model, the float32 state that the first head is a change from, and their sum.
  Value base, forecast;
};

/// Adds the model's nodes, which have been taken out of the graph, once for each step of the task. From the second on
/// they read the step before.
std::vector<StepOutputs> apply_model(BatchFields& fields, const std::vector<Node>& model);

}  // namespace hpctrain::models::passes
