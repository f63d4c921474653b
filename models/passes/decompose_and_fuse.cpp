#include <algorithm>

#include "models/passes/graph_passes.hpp"

namespace hpctrain::models::passes {

Graph decompose(Graph graph, const std::vector<std::string>& whole_ops) {
  return rewrite(std::move(graph), [&](Rewriter& rewriter, const Node& node) {
    if (std::ranges::count(whole_ops, node.op->name()) > 0) return Values{};
    const Value result = node.op->decompose(rewriter.graph, node.inputs);
    return result ? Values{result} : Values{};
  });
}

Graph fuse(Graph graph, const std::vector<Rule>& rules) {
  return rewrite(std::move(graph), [&](Rewriter& rewriter, const Node& node) {
    for (const Rule& rule : rules) {
      if (Values results = rule(rewriter, node); !results.empty()) return results;
    }
    return Values{};
  });
}

}  // namespace hpctrain::models::passes
