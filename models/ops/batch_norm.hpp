#pragma once

#include "models/ir/layer_spec.hpp"
#include "models/ops/pointwise.hpp"

namespace hpctrain::models::ops {

/// Inputs: x, the weight, the bias, the running mean and the running variance.
struct BatchNormOp final : CompositeOp {
  explicit BatchNormOp(float epsilon) : eps(epsilon) {}

  std::string name() const override { return "batchnorm"; }
  Types infer_types(const Types& inputs) const override { return {batch_of(sample_shape(inputs[0]))}; }

  /// A frozen one uses its running statistics in training too.
  static bool takes_batch_statistics(const Graph& graph, const Values& inputs) {
    return graph.training && graph.tensor(inputs[3])->is_running();
  }
  Value decompose(Graph& graph, const Values& inputs) const override {
    const Affine affine = takes_batch_statistics(graph, inputs) ? Affine::batch_norm : Affine::running_norm;
    return PointwiseOp::add_to(graph, {.affine = affine, .eps = eps},
                               {inputs[0], {}, inputs[1], inputs[2], inputs[3], inputs[4]});
  }

  float eps;
};

struct BatchNorm {
  static constexpr const char* name = "batchnorm";

  static Value define(LayerSpec& layer) {
    const BatchNormOp op(layer.eps());
    const auto momentum = static_cast<float>(layer.real("momentum", 0.1, 0, 1));
    const int64_t channels = layer.input_shape().channels;
    return layer.graph().add(
        op,
        {layer.input(), layer.add_tensor({"weight", {channels}, 1}), layer.add_tensor({"bias", {channels}}),
         layer.add_tensor({.name = "running_mean", .shape = {channels}, .momentum = momentum, .adjoins_next = true}),
         layer.add_tensor({.name = "running_var", .shape = {channels}, .start = 1, .momentum = momentum})});
  }
};

}  // namespace hpctrain::models::ops
