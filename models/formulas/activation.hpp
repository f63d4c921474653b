#pragma once

#include <type_traits>

#include "core/host_device.hpp"
#include "models/plan/steps.hpp"

namespace hpctrain {

/// NaN passes through, so that a diverged run is noticed.
template <Activation kind>
HPCTRAIN_HOST_DEVICE float activate(float z) {
  if constexpr (kind == Activation::relu) return z <= 0 ? 0.0F : z;
  return z;
}

/// The gradient of the activation's input `z`, from that of its output.
template <Activation kind>
HPCTRAIN_HOST_DEVICE float activation_gradient([[maybe_unused]] float z, float dy) {
  if constexpr (kind == Activation::relu) return z <= 0 ? 0.0F : dy;
  return dy;
}

/// Calls `function` with the kind as a compile-time constant.
template <typename Function>
decltype(auto) visit_activation(Activation kind, Function&& function) {
  switch (kind) {
    case Activation::relu: return function(std::integral_constant<Activation, Activation::relu>{});
    default: break;
  }
  return function(std::integral_constant<Activation, Activation::none>{});
}

}  // namespace hpctrain
