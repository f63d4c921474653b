#pragma once

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

struct LeakyRelu {
  static constexpr const char* name = "leaky_relu";
  static constexpr Activation fused_as = Activation::leaky_relu;

  static Value define(LayerSpec& layer) {
    return apply<LeakyRelu>(layer.graph(), layer.input(), layer.factor("slope", 0.01));
  }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * derivative(in); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.x <= 0 ? in.constant : 1.0F; }
};

}  // namespace hpctrain::models::ops
