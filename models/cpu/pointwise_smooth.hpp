#pragma once

#include <cstdint>

#include "models/formulas/activation.hpp"

// The smooth activations are bound by arithmetic, so they gain nothing from being compiled into every loop. They work
// on a row that lies in the cache instead.

namespace hpctrain::cpu {

/// Replaces each input with the activation's value there.
void activate_smoothly(Activation kind, float* row, int64_t width);
/// Replaces each input with the activation's derivative there.
void differentiate_smoothly(Activation kind, float* row, int64_t width);

/// Like `visit_activation`, but one constant stands for all that are smooth.
template <typename Function>
void visit_activation_loops(Activation kind, const Function& function) {
  visit_activation(kind, [&]<Activation constant>(ActivationConstant<constant>) {
    function(ActivationConstant<(is_smooth(constant) ? Activation::gelu : constant)>{});
  });
}

}  // namespace hpctrain::cpu
