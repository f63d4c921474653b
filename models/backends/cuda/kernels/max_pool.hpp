#pragma once

#include "core/options.hpp"
#include "models/backends/cuda/device/streams.hpp"
#include "models/backends/formulas/pointwise.hpp"

namespace hpctrain::models::cuda {

/// Each window picks its largest x, or its largest x * weight if there are weights. `choices` may be null.
void max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples, const void* x,
              const float* weight, void* y, PoolChoice* choices);

/// With a `fit`, the gradient goes on through its norm.
void max_pool_backward(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples,
                       const void* dy, const PoolChoice* choices, const NormFit& fit, void* dx);

}  // namespace hpctrain::models::cuda
