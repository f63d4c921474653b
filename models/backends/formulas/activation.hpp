#pragma once

#include "models/ops/elementwise/gelu.hpp"
#include "models/ops/elementwise/sigmoid.hpp"
#include "models/ops/elementwise/silu.hpp"
#include "models/ops/elementwise/tanh.hpp"
#include "models/ops/pointwise.hpp"

// How the fused Pointwise kernels compute their Activation.

namespace hpctrain::models {

/// Whether it costs an exponential. The others are piecewise linear.
constexpr bool is_smooth(Activation kind) {
  return kind == Activation::gelu || kind == Activation::silu || kind == Activation::tanh ||
         kind == Activation::sigmoid;
}

/// Whether its gradient is the same for every input.
constexpr bool is_linear(Activation kind) { return kind == Activation::none || kind == Activation::scale; }

/// The activations that are not smooth: two lines that meet at zero.
struct Piecewise {
  explicit Piecewise(const Pointwise& formula)
      : below(formula.activation == Activation::none ? 1 : formula.factor),
        above(formula.activation == Activation::scale ? formula.factor : 1),
        cuts(formula.activation == Activation::relu) {}

  /// Returns `value` times the slope at z. With `value` = z that is the activation, and with dy the gradient of z.
  HPCTRAIN_HOST_DEVICE float times_slope(float z, float value) const {
    return z <= 0 ? (cuts ? 0.0F : value * below) : value * above;
  }

  float below, above;
  bool cuts;  ///< whether all below zero gives zero, even infinity
};

/// Calls `function` with the formula of an activation that `is_smooth`.
template <typename Function>
HPCTRAIN_HOST_DEVICE void visit_smooth(Activation kind, const Function& function) {
  if (kind == Activation::gelu) return function(ops::Gelu{});
  if (kind == Activation::silu) return function(ops::Silu{});
  if (kind == Activation::tanh) return function(ops::Tanh{});
  function(ops::Sigmoid{});
}

}  // namespace hpctrain::models
