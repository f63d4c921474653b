#pragma once

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

struct Relu {
  static constexpr const char* name = "relu";
  static constexpr Activation fused_as = Activation::relu;

  static Value define(LayerSpec& layer) { return apply<Relu>(layer.graph(), layer.input()); }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x <= 0 ? 0.0F : in.x; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.x <= 0 ? 0.0F : 1.0F; }
};

}  // namespace hpctrain::models::ops
