#include "models/passes/rewrite.hpp"

#include <algorithm>

namespace hpctrain::models::passes {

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
