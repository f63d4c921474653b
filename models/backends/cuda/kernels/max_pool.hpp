#pragma once

#include "core/options.hpp"
#include "models/backends/common/norm_act.hpp"
#include "models/backends/cuda/device/streams.hpp"

namespace hpctrain::models::cuda {

/// Each window takes its largest x or, with weights, the x with the largest x * weight. `choices` gets the argmax for
/// the backward step, and may be null.
void max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples, const void* x,
              const float* weight, void* y, PoolChoice* choices);

/// If `norm_terms` has an x, the gradient also goes back through the norm that came before the pool.
void max_pool_backward(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples,
                       const void* dy, const PoolChoice* choices, const NormBackward& norm_terms, void* dx);

}  // namespace hpctrain::models::cuda
