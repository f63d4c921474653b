#pragma once

#include <fmt/core.h>

#include "models/ops/elementwise.hpp"
#include "models/ops/sum.hpp"

namespace hpctrain::models::ops {

struct Add {
  static constexpr const char* name = "add";

  /// The layer does not broadcast, since unequal shapes there nearly always mean a wrong stride.
  static Value define(LayerSpec& layer) {
    Graph& graph = layer.graph();
    Value total;
    for (const Value term : layer.several_inputs("add")) {
      if (total && graph.type(term).axes != graph.type(total).axes) {
        throw TypeError(fmt::format("adds the shapes {} and {}", to_string(sample_shape(graph.type(total))),
                                    to_string(sample_shape(graph.type(term)))),
                        "Make them equal; a conv with kernel=1 can change channels and stride.");
      }
      total = total ? apply<Add>(graph, total, term) : term;
    }
    return total;
  }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x + in.other; }
  static void gradient(Backward& backward) {
    for (const size_t term : {0, 1}) {
      if (backward.needs_gradient(term))
        backward.set_gradient(term, sum_to_type_of(backward.graph(), backward.dy(), backward.input(term)));
    }
  }
};

}  // namespace hpctrain::models::ops
