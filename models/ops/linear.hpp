#pragma once

#include "models/ops/gemm.hpp"

namespace hpctrain::models::ops {

/// It flattens its input. The weights take the input's axes, so they are laid out alike and nothing is copied.
struct Linear {
  static constexpr const char* name = "linear";

  static Value define(LayerSpec& layer) {
    const Shape input = layer.input_shape();
    const int64_t outputs = layer.count("outputs");
    Axes axes = batch_of(input).axes;
    axes.front() = {outputs};
    const LinearOp op(name, {input.elements(), outputs}, input, {.channels = outputs}, false);
    return add_gemm_layer(layer, op, {outputs, input.elements()}, axes);
  }
};

}  // namespace hpctrain::models::ops
