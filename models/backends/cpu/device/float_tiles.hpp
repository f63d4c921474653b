#pragma once

#include <cstdint>

#include "models/backends/common/numbers.hpp"

// Kernels that compute on tiles of floats are compiled only once for all element types.

namespace hpctrain::models::cpu {

/// Copies `count` numbers from the index `first` on.
void widen(AnyFloatArray from, int64_t first, int64_t count, float* to);
/// The reverse, which rounds.
void narrow(const float* from, AnyFloatArray to, int64_t first, int64_t count);

/// Those numbers as floats: where they are if they are floats, and otherwise in `tile`.
inline const float* as_floats(AnyFloatArray from, int64_t first, int64_t count, float* tile) {
  if (!from.is_bf16) return static_cast<const float*>(from.data) + first;
  widen(from, first, count, tile);
  return tile;
}

}  // namespace hpctrain::models::cpu
