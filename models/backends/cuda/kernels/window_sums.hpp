#pragma once

#include "models/backends/cuda/device/streams.hpp"
#include "models/ops/window_sum.hpp"

namespace hpctrain::models::cuda {

void sum_windows(const Queue& queue, Precision precision, const SumWindows& step, int64_t samples, const void* x,
                 void* y);

void spread_windows(const Queue& queue, Precision precision, const SpreadWindows& step, int64_t samples, const void* dy,
                    void* dx);

}  // namespace hpctrain::models::cuda
