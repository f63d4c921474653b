#pragma once

#include "models/backends/cuda/conv/folding.hpp"
#include "models/backends/cuda/device/streams.hpp"

// All tensors here are bf16, but for the totals.

namespace hpctrain::models::cuda {

/// Copies samples to a folded shape, moved by `shift` of its positions. What falls outside is dropped, and gaps are
/// zero.
void fold_input(const Queue& queue, const Folding& folding, int64_t samples, const Shape& from_shape, const void* from,
                const Extent& shift, const Shape& to_shape, void* to);

void fold_weights(const Queue& queue, const Folding& folding, const void* weights, void* folded);

/// Adds the gradient of the folded weights to that of the original ones. The folding has one output.
void accumulate_folded(const Queue& queue, const Folding& folding, const void* folded, float* totals);

}  // namespace hpctrain::models::cuda
