#pragma once

#include "models/cuda/streams.hpp"
#include "models/plan/steps.hpp"

namespace hpctrain::cuda {

void load_input(const Queue& queue, Precision precision, const LoadInput& step, int64_t samples, const void* stored,
                const InputChannel* channels, void* y);

}  // namespace hpctrain::cuda
