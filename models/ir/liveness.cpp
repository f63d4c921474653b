#include "models/ir/liveness.hpp"

#include <algorithm>

namespace hpctrain::models {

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

}  // namespace hpctrain::models
