#pragma once

#include "core/options.hpp"
#include "models/cuda/streams.hpp"
#include "models/plan/geometry.hpp"

namespace hpctrain::cuda {

/// `choices` may be null.
void max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples, const void* x,
              void* y, PoolChoice* choices);

void undo_max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples,
                   const void* dy, const PoolChoice* choices, void* dx);

}  // namespace hpctrain::cuda
