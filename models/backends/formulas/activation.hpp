#pragma once

#include <cmath>
#include <type_traits>

#include "core/host_device.hpp"
#include "models/backends/formulas/exponential.hpp"
#include "models/plan/steps.hpp"

// The formulas have no branches and call no library on the host, so that loops over them vectorise. They are good to a
// few units in the last place, and finite wherever their input is. NaN passes through, so that a diverged run is
// noticed.

namespace hpctrain::models {

/// Whether it costs an exponential. The others are piecewise linear.
constexpr bool is_smooth(Activation kind) {
  return kind == Activation::gelu || kind == Activation::silu || kind == Activation::tanh ||
         kind == Activation::sigmoid;
}

/// Whether its gradient is the same for every input.
constexpr bool is_linear(Activation kind) { return kind == Activation::none || kind == Activation::scale; }

/// 1 / x for x >= 1. A GPU's exact division would cost as much as the rest of a formula.
HPCTRAIN_HOST_DEVICE float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, x);
#else
  return 1 / x;
#endif
}

/// sigmoid(z) and 1 - sigmoid(z), neither taken by subtraction.
struct Logistic {
  HPCTRAIN_HOST_DEVICE explicit Logistic(float z) {
    const float power = exp_of_negative(-std::fabs(z));
    const float larger = reciprocal(1 + power);
    const float smaller = power * larger;
    value = z < 0 ? smaller : larger;
    complement = z < 0 ? larger : smaller;
  }

  float value, complement;
};

/// The standard normal distribution at z.
struct Gaussian {
  HPCTRAIN_HOST_DEVICE explicit Gaussian(float z) {
    const float bell = exp_of_negative(-0.5F * z * z);
    // A least-squares fit of tail / bell, within 6e-8 of it wherever the bell is a normal float.
    const float t = reciprocal(1 + 0.25F * std::fabs(z));
    const float high = 0.211967662F + t * (-0.22042048F + t * (0.308835626F + t * (-0.158938348F + t * 0.0269815363F)));
    const float fit = 0.0998075008F + t * (0.0983515754F + t * (0.104896426F + t * (0.0285184812F + t * high)));
    const float tail = bell * t * fit;
    density = bell * 0.398942280F;
    cumulative = z < 0 ? tail : 1 - tail;
  }

  float density, cumulative;
};

HPCTRAIN_HOST_DEVICE float hyperbolic_tangent(float z) {
  const float power = exp_of_negative(-2 * std::fabs(z));
  const float quotient = std::copysign((1 - power) * reciprocal(1 + power), z);
  // Near zero that subtraction cancels.
  const float s = z * z;
  const float series = z + z * s * (-1.0F / 3 + s * (2.0F / 15 + s * (-17.0F / 315 + s * (62.0F / 2835))));
  return s < 0.08F ? series : quotient;
}

/// The activations that are not smooth: two lines that meet at zero.
struct Piecewise {
  explicit Piecewise(const Pointwise& formula)
      : below(formula.activation == Activation::none ? 1 : formula.factor),
        above(formula.activation == Activation::scale ? formula.factor : 1),
        cuts(formula.activation == Activation::relu) {}

  /// `value` times the slope at z. That activates z, and turns dy into the gradient of z.
  HPCTRAIN_HOST_DEVICE float times_slope(float z, float value) const {
    return z <= 0 ? (cuts ? 0.0F : value * below) : value * above;
  }

  float below, above;
  bool cuts;  ///< whether all below zero gives zero, even infinity
};

template <Activation kind>
HPCTRAIN_HOST_DEVICE float smooth_value(float z) {
  if constexpr (kind == Activation::gelu) {
    return z * Gaussian(z).cumulative;
  } else if constexpr (kind == Activation::silu) {
    return z * Logistic(z).value;
  } else if constexpr (kind == Activation::tanh) {
    return hyperbolic_tangent(z);
  } else {
    return Logistic(z).value;
  }
}

template <Activation kind>
HPCTRAIN_HOST_DEVICE float smooth_derivative(float z) {
  if constexpr (kind == Activation::gelu) {
    const Gaussian gaussian(z);
    return gaussian.cumulative + z * gaussian.density;
  } else if constexpr (kind == Activation::silu) {
    const Logistic logistic(z);
    return logistic.value * (1 + z * logistic.complement);
  } else if constexpr (kind == Activation::tanh) {
    const Logistic logistic(2 * z);
    return 4 * logistic.value * logistic.complement;
  } else {
    const Logistic logistic(z);
    return logistic.value * logistic.complement;
  }
}

template <Activation kind>
using ActivationConstant = std::integral_constant<Activation, kind>;

/// Calls `function` with a smooth kind as a compile-time constant.
template <typename Function>
HPCTRAIN_HOST_DEVICE void visit_smooth(Activation kind, const Function& function) {
  if (kind == Activation::gelu) return function(ActivationConstant<Activation::gelu>{});
  if (kind == Activation::silu) return function(ActivationConstant<Activation::silu>{});
  if (kind == Activation::tanh) return function(ActivationConstant<Activation::tanh>{});
  function(ActivationConstant<Activation::sigmoid>{});
}

}  // namespace hpctrain::models
