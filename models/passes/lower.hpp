#pragma once

#include "models/plan/plan.hpp"

namespace hpctrain::models::passes {

/// The steps of each node, in the nodes' order. Their buffers in the arena have no lifetimes or offsets yet.
Program lower(const Graph& graph, const TensorLayout& tensors, const StateLayout& state, uint64_t seed);

/// The steps that follow the all-reduce: clipping, the optimizer, and the running statistics.
Program lower_update(const TensorLayout& tensors, const StateLayout& state, const OptimizerOptions& optimizer);

}  // namespace hpctrain::models::passes
