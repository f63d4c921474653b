#pragma once

#include "models/ops/elementwise.hpp"
#include "models/ops/scalar_math.hpp"

namespace hpctrain::models::ops {

struct Tanh {
  static constexpr const char* name = "tanh";
  static constexpr Activation fused_as = Activation::tanh;

  static Value define(LayerSpec& layer) { return apply<Tanh>(layer.graph(), layer.input()); }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return hyperbolic_tangent(in.x); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    const Logistic logistic(2 * in.x);
    return 4 * logistic.value * logistic.complement;
  }
};

}  // namespace hpctrain::models::ops
