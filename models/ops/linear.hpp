#pragma once

#include "models/ops/gemm.hpp"

namespace hpctrain::models::ops {

/// A linear layer on the channels of each position.
inline LinearOp linear_per_position(const Shape& input, int64_t outputs) {
  return {"linear", {input.channels, outputs, input.positions()}, input, {outputs, input.extent, input.rank}, false};
}

inline Value add_linear_per_position(LayerSpec& layer, Value x, int64_t outputs, const std::string& prefix = "") {
  const Shape input = sample_shape(layer.graph().type(x));
  return add_gemm_layer(layer, linear_per_position(input, outputs), x, {outputs, input.channels}, {}, prefix);
}

/// By default it flattens its input. The weights then take the input's axes, so they lie alike and nothing is copied.
struct Linear {
  static constexpr const char* name = "linear";

  static Value define(LayerSpec& layer) {
    const Shape input = layer.input_shape();
    const int64_t outputs = layer.count("outputs");
    if (layer.flag("per_position", false)) return add_linear_per_position(layer, layer.input(), outputs);
    Axes axes = batch_of(input).axes;
    axes.front() = {outputs};
    const LinearOp op(name, {input.elements(), outputs}, input, {.channels = outputs}, false);
    return add_gemm_layer(layer, op, layer.input(), {outputs, input.elements()}, axes);
  }
};

}  // namespace hpctrain::models::ops
