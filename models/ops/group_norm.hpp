#pragma once

#include <fmt/core.h>

#include "models/ir/layer_spec.hpp"
#include "models/ops/pointwise.hpp"

namespace hpctrain::models::ops {

/// Inputs: x, the weight and the bias.
struct GroupNormOp final : CompositeOp {
  GroupNormOp(int64_t count, float epsilon) : groups(count), eps(epsilon) {}

  std::string name() const override { return "groupnorm"; }
  Types infer_types(const Types& inputs) const override {
    const Shape input = sample_shape(inputs[0]);
    if (input.channels % groups == 0) return {batch_of(input)};
    throw TypeError(fmt::format("has {} groups, but its input is {}", groups, to_string(input)),
                    fmt::format("The groups must divide the {} channels.", input.channels));
  }
  Value decompose(Graph& graph, const Values& inputs) const override {
    return PointwiseOp::add_to(graph, {.affine = Affine::group_norm, .eps = eps, .groups = groups},
                               {inputs[0], {}, inputs[1], inputs[2]});
  }

  int64_t groups;
  float eps;
};

inline Value add_group_norm_layer(LayerSpec& layer, int64_t groups) {
  const int64_t channels = layer.input_shape().channels;
  return layer.graph().add(
      GroupNormOp(groups, layer.eps()),
      {layer.input(), layer.add_tensor({"weight", {channels}, 1}), layer.add_tensor({"bias", {channels}})});
}

struct GroupNorm {
  static constexpr const char* name = "groupnorm";
  static Value define(LayerSpec& layer) { return add_group_norm_layer(layer, layer.count("groups")); }
};

struct InstanceNorm {
  static constexpr const char* name = "instancenorm";
  static Value define(LayerSpec& layer) { return add_group_norm_layer(layer, layer.spatial_input_shape().channels); }
};

}  // namespace hpctrain::models::ops
