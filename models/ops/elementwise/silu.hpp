#pragma once

#include "models/ops/elementwise.hpp"
#include "models/ops/scalar_math.hpp"

namespace hpctrain::models::ops {

struct Silu {
  static constexpr const char* name = "silu";
  static constexpr Activation fused_as = Activation::silu;

  static Value define(LayerSpec& layer) { return apply<Silu>(layer.graph(), layer.input()); }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * Logistic(in.x).value; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    const Logistic logistic(in.x);
    return logistic.value * (1 + in.x * logistic.complement);
  }
};

}  // namespace hpctrain::models::ops
