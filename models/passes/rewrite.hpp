#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "models/ir/liveness.hpp"
#include "models/ir/op.hpp"

namespace hpctrain::models::passes {

/// A graph that is being rewritten. It holds the nodes before the current one, as they have been rewritten.
struct Rewriter {
  /// The node that makes `value`, if its op is a `Kind` and the current node is the value's only reader.
  template <typename Kind>
  std::optional<Node> sole_producer(Value value) const {
    const Node* node = graph.producer(value);
    const bool is_sole = node && value.id < std::ssize(readers) && readers[value.id] == 1;
    return is_sole && node->as<Kind>() && node->outputs.front() == value ? std::optional(*node) : std::nullopt;
  }

  Graph& graph;
  std::vector<int> readers;
};

/// A rule adds the nodes that replace `node`, and gives the values that stand for its outputs, as far as those are
/// read. It gives none to keep the node.
using Rule = std::function<Values(Rewriter& rewriter, const Node& node)>;

/// Applies `rule` to each node in order, and then removes what is no longer read.
Graph rewrite(Graph graph, const Rule& rule);

}  // namespace hpctrain::models::passes
