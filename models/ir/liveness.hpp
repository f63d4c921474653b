#pragma once

#include <vector>

#include "models/ir/graph.hpp"

namespace hpctrain::models {

/// Calls `function` with each value that is read from outside the graph.
template <typename AnyGraph, typename Function>
void for_each_result(AnyGraph& graph, const Function& function) {
  for (auto& output : graph.outputs) function(output.value);
  for (auto& gradient : graph.gradients) function(gradient.value);
}

/// For each value, how many inputs of nodes, outputs of the graph and parameters' gradients it is.
std::vector<int> count_readers(const Graph& graph);

/// Leaves only the nodes that an output or a parameter's gradient depends on.
Graph remove_dead_nodes(Graph graph);

}  // namespace hpctrain::models
