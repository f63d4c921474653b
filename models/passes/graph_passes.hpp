#pragma once

#include "models/passes/fusions.hpp"
#include "models/plan/state_layout.hpp"
#include "models/plan/task.hpp"

// The passes from graph to graph. pipeline.cpp has their order.

namespace hpctrain::models::passes {

/// Makes the graph read the batch as it is stored, repeat for each step of a rollout, and end in the loss, unless the
/// host scores it. In training the loss's terms are then its only outputs.
Graph attach_data_and_loss(Graph graph, const Task& task, const StateLayout& state);

/// Replaces attention without a bias by its fused op, where the back end has kernels. If q, k and v are cut from one
/// projection, the op reads that in place, and writes its gradient whole.
Graph fuse_attention(Graph graph, const Fusions& fusions, Precision precision);

/// Writes each op that can be as other ops, except for those in `whole_ops`.
Graph decompose(Graph graph, const std::vector<std::string>& whole_ops);

/// Applies to each node the first rule that matches.
Graph fuse(Graph graph, const std::vector<Rule>& rules);

/// Appends the backward pass of the outputs, which are losses, and lists the trained parameters' gradients.
Graph differentiate(Graph graph);

/// Makes forward values again in the backward pass, in place of keeping them. It chooses the lowest peak of memory that
/// it finds for about a third more work.
Graph recompute(Graph graph);

/// Gives each value a layout, and adds a copy where a kernel needs its input to lie in another way. Parameters, inputs
/// and outputs lie with their channels last.
Graph choose_layouts(Graph graph);

}  // namespace hpctrain::models::passes
