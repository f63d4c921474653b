#include "models/passes/rewrite.hpp"

#include <algorithm>

namespace hpctrain::models::passes {
namespace {

/// Calls `function` with each value that is read from outside the graph.
template <typename AnyGraph, typename Function>
void for_each_result(AnyGraph& graph, const Function& function) {
  for (auto& output : graph.outputs) function(output.value);
  for (auto& gradient : graph.gradients) function(gradient.value);
}

}  // namespace

std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const Value input : node.inputs) {
      if (input) ++readers[input.id];
    }
  }
  for_each_result(graph, [&](Value result) { ++readers[result.id]; });
  return readers;
}

Graph remove_dead_nodes(Graph graph) {
  std::vector<int> readers = count_readers(graph);
  const auto is_live = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](Value output) { return readers[output.id] > 0; });
  };
  std::vector<Node> nodes = graph.take_nodes();
  for (size_t index = nodes.size(); index-- > 0;) {
    if (is_live(nodes[index])) continue;
    for (const Value input : nodes[index].inputs) {
      if (input) --readers[input.id];
    }
  }
  for (Node& node : nodes) {
    if (is_live(node)) graph.put_back(std::move(node));
  }
  return graph;
}

Graph rewrite(Graph graph, const Rule& rule) {
  Rewriter rewriter{graph, count_readers(graph)};
  Values replacements(graph.value_count());
  const auto update = [&](Value& value) {
    if (value && replacements[value.id]) value = replacements[value.id];
  };
  for (Node& node : graph.take_nodes()) {
    std::ranges::for_each(node.inputs, update);
    graph.origin = node.origin;
    const Values results = rule(rewriter, node);
    rewriter.readers.resize(graph.value_count());
    for (size_t index = 0; index < results.size(); ++index) {
      replacements[node.outputs[index].id] = results[index];
      rewriter.readers[results[index].id] += rewriter.readers[node.outputs[index].id];
    }
    if (results.empty()) graph.put_back(std::move(node));
  }
  for_each_result(graph, update);
  return remove_dead_nodes(std::move(graph));
}

}  // namespace hpctrain::models::passes
