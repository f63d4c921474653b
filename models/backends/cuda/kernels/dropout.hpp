#pragma once

#include "models/backends/cuda/device/streams.hpp"
#include "models/ops/dropout.hpp"

namespace hpctrain::models::cuda {

void drop_out(const Queue& queue, Precision precision, const Dropout& step, int64_t samples, const SampleKey* keys,
              const void* x, void* y);

}  // namespace hpctrain::models::cuda
