#pragma once

#include <cstdint>

#include "models/backends/common/activation.hpp"

// The smooth activations are compute-bound, so they gain nothing from being inlined into every loop. They work on a row
// that lies in the cache instead.

namespace hpctrain::models::cpu {

/// Replaces each input with the activation's value there.
void activate_smoothly(Activation kind, float* row, int64_t width);
/// Replaces each input with the activation's derivative there.
void differentiate_smoothly(Activation kind, float* row, int64_t width);

}  // namespace hpctrain::models::cpu
