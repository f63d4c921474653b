#pragma once

#include "models/ir/geometry.hpp"
#include "models/ir/layer_spec.hpp"

// The shape rules that convolutions and pools share. Each throws a TypeError.

namespace hpctrain::models::ops {

/// The output of `window` over `input`.
Shape slide(const Shape& input, const SlidingWindow& window, int64_t channels);
void refuse_huge_pool(const SlidingWindow& window);
/// Reads a pool's `kernel`, `stride` and `padding`.
PoolGeometry read_pool(LayerSpec& layer);
/// The type rule of an op that was made to turn samples of one shape into another.
Type map_samples(const Type& input, const Shape& from, const Shape& to);

}  // namespace hpctrain::models::ops
