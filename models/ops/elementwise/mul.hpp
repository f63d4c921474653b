#pragma once

#include <algorithm>

#include "models/ops/elementwise.hpp"
#include "models/ops/sum.hpp"
#include "models/ops/views.hpp"

namespace hpctrain::models::ops {

struct Mul {
  static constexpr const char* name = "mul";

  /// A plain vector holds a factor for each channel, as the gate of a squeeze-and-excitation block does.
  static Value define(LayerSpec& layer) {
    Graph& graph = layer.graph();
    const Values factors = layer.several_inputs("multiply");
    size_t most_axes = 0;
    for (const Value factor : factors) most_axes = std::max(most_axes, graph.type(factor).axes.size());
    Value product;
    for (Value factor : factors) {
      if (Axes axes = graph.type(factor).axes; axes.size() < most_axes) {
        axes.resize(most_axes);
        factor = graph.add(ReshapeOp(axes), {factor});
      }
      product = product ? apply<Mul>(graph, product, factor) : factor;
    }
    return product;
  }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * in.other; }
  static void gradient(Backward& backward) {
    Graph& graph = backward.graph();
    for (const size_t factor : {0, 1}) {
      if (!backward.needs_gradient(factor)) continue;
      const Value each = apply<Mul>(graph, backward.dy(), backward.input(1 - factor));
      backward.set_gradient(factor, sum_to_type_of(graph, each, backward.input(factor)));
    }
  }
};

}  // namespace hpctrain::models::ops
