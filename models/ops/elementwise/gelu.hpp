#pragma once

#include "models/ops/elementwise.hpp"
#include "models/ops/scalar_math.hpp"

namespace hpctrain::models::ops {

/// The exact one: x times the standard normal distribution function at x.
struct Gelu {
  static constexpr const char* name = "gelu";
  static constexpr Activation fused_as = Activation::gelu;

  static Value define(LayerSpec& layer) { return apply<Gelu>(layer.graph(), layer.input()); }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * Gaussian(in.x).cumulative; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    const Gaussian gaussian(in.x);
    return gaussian.cumulative + in.x * gaussian.density;
  }
};

}  // namespace hpctrain::models::ops
