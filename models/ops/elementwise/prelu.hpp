#pragma once

#include <fmt/core.h>

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

/// A leaky ReLU whose slope, `other`, is trained. As in PyTorch there is one slope, or one for each channel.
struct Prelu {
  static constexpr const char* name = "prelu";

  static Value define(LayerSpec& layer) {
    const int64_t channels = layer.input_shape().channels;
    const int64_t slopes = layer.has_number() ? layer.count("slopes") : 1;
    if (slopes != 1 && slopes != channels) {
      throw TypeError(fmt::format("has {} slopes, but its input is {}", slopes, to_string(layer.input_shape())),
                      fmt::format("Write prelu for one slope, or prelu {} for one a channel.", channels));
    }
    const Value weight = layer.add_tensor({"weight", {slopes}, layer.factor("init", 0.25)}, layer.channel_axes(slopes));
    return apply<Prelu>(layer.graph(), layer.input(), weight);
  }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * derivative(in); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.x > 0 ? 1.0F : in.other; }
  HPCTRAIN_HOST_DEVICE static float other_derivative(Arguments in) { return in.x > 0 ? 0.0F : in.x; }
};

}  // namespace hpctrain::models::ops
