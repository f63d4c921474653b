#pragma once

#include "models/backends/cuda/kernels/grid.hpp"
#include "models/ops/optimizer.hpp"

namespace hpctrain::models::cuda {

size_t clip_scratch_bytes();
void run_step(const Queue& queue, const ClipAndCheckFinite& step, const Addresses& at, Sums* partials);
size_t update_scratch_bytes(const UpdateWeights& step);
void run_step(const Queue& queue, Precision precision, const UpdateWeights& step, const Addresses& at, Sums* scratch);
void run_step(const Queue& queue, Precision precision, const AverageWeights& step, const Addresses& at);
void run_step(const Queue& queue, const UpdateRunningStatistics& step, const Addresses& at);

}  // namespace hpctrain::models::cuda
