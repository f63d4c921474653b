#pragma once

#include "models/ops/elementwise.hpp"
#include "models/ops/scalar_math.hpp"

namespace hpctrain::models::ops {

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  static constexpr Activation fused_as = Activation::sigmoid;

  static Value define(LayerSpec& layer) { return apply<Sigmoid>(layer.graph(), layer.input()); }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return Logistic(in.x).value; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    const Logistic logistic(in.x);
    return logistic.value * logistic.complement;
  }
};

}  // namespace hpctrain::models::ops
