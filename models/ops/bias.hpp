#pragma once

#include "models/ops/pointwise.hpp"

namespace hpctrain::models::ops {

/// Inputs: x, and a parameter with a number for each channel.
struct BiasOp final : CompositeOp {
  std::string name() const override { return "bias"; }
  Types infer_types(const Types& inputs) const override { return {batch_of(sample_shape(inputs[0]))}; }
  Value decompose(Graph& graph, const Values& inputs) const override {
    return PointwiseOp::add_to(graph, {.affine = Affine::bias}, {inputs[0], {}, {}, inputs[1]});
  }
};

}  // namespace hpctrain::models::ops
