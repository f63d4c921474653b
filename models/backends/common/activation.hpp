#pragma once

#include "models/ops/elementwise/gelu.hpp"
#include "models/ops/elementwise/sigmoid.hpp"
#include "models/ops/elementwise/silu.hpp"
#include "models/ops/elementwise/tanh.hpp"
#include "models/ops/norm_act.hpp"

// How the fused NormAct kernels compute their Activation.

namespace hpctrain::models {

/// Calls `function` with the formula of an activation that costs an exponential. The others are Piecewise.
template <typename Function>
HPCTRAIN_HOST_DEVICE void visit_smooth(Activation kind, const Function& function) {
  switch (kind) {
    case Activation::gelu: return function(ops::Gelu{});
    case Activation::silu: return function(ops::Silu{});
    case Activation::tanh: return function(ops::Tanh{});
    case Activation::sigmoid: return function(ops::Sigmoid{});
    case Activation::none:
    case Activation::relu:
    case Activation::leaky_relu:
    case Activation::scale: return;
  }
}

HPCTRAIN_HOST_DEVICE bool is_smooth(Activation kind) {
  bool smooth = false;
  visit_smooth(kind, [&](auto) { smooth = true; });
  return smooth;
}

/// Whether its gradient is the same for every input.
constexpr bool is_linear(Activation kind) { return kind == Activation::none || kind == Activation::scale; }

/// The activations that are not smooth: two lines that meet at zero.
struct Piecewise {
  Piecewise() = default;
  explicit Piecewise(const NormAct& spec) {
    switch (spec.activation) {
      case Activation::relu: cuts = true; break;
      case Activation::leaky_relu: below = spec.factor; break;
      case Activation::scale: below = above = spec.factor; break;
      case Activation::none:
      case Activation::gelu:
      case Activation::silu:
      case Activation::tanh:
      case Activation::sigmoid: break;
    }
  }

  /// Returns `value` times the slope at z. With `value` = z that is the activation, and with dy the gradient of z.
  HPCTRAIN_HOST_DEVICE float times_slope(float z, float value) const {
    return z <= 0 ? (cuts ? 0.0F : value * below) : value * above;
  }

  float below = 1, above = 1;
  bool cuts = false;  ///< whether all below zero gives zero, even infinity
};

}  // namespace hpctrain::models
