#pragma once

#include "core/options.hpp"
#include "core/shape.hpp"
#include "models/backends/cuda/device/streams.hpp"

namespace hpctrain::models::cuda {

/// Launches a kernel that does nothing, which fails if the build has no code for the card.
cudaError_t try_empty_kernel(const Queue& queue);

/// totals += terms, which are T[count].
void accumulate(const Queue& queue, Precision precision, int64_t count, const void* terms, float* totals);

/// Sets T[count] to numbers that are spread between -1 and 1.
void fill_with_noise(const Queue& queue, Precision precision, int64_t count, void* values);

/// Copies samples to another extent, moved by `shift`. What falls outside is dropped, and gaps are zero.
void resize_samples(const Queue& queue, Precision precision, int64_t samples, const Shape& from_shape, const void* from,
                    const Extent& shift, const Shape& to_shape, void* to);

}  // namespace hpctrain::models::cuda
