#pragma once

#include "models/backends/common/view.hpp"
#include "models/backends/cuda/device/streams.hpp"
#include "models/ops/load_input.hpp"

namespace hpctrain::models::cuda {

/// `views` has one for each sample, or is null without augmentation.
void load_input(const Queue& queue, Precision precision, const LoadInput& step, int64_t samples, const View* views,
                const void* stored, const InputChannel* channels, void* y);

}  // namespace hpctrain::models::cuda
