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

/// The approximation x (1 + tanh(u)) / 2 with u = sqrt(2 / pi) (x + 0.044715 x^3), which equals x sigmoid(2 u).
struct GeluTanh {
  static constexpr const char* name = "gelu_tanh";
  static constexpr float linear = 1.59576912F, cubic = linear * 0.044715F;

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * gate(in.x).value; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    const Logistic logistic = gate(in.x);
    return logistic.value * (1 + in.x * logistic.complement * (linear + 3 * cubic * in.x * in.x));
  }

 private:
  HPCTRAIN_HOST_DEVICE static Logistic gate(float x) { return Logistic(x * (linear + cubic * x * x)); }
};

}  // namespace hpctrain::models::ops
