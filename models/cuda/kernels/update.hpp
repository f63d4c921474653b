#pragma once

#include "models/cuda/kernels/grid.hpp"
#include "models/plan/steps.hpp"

namespace hpctrain::cuda {

/// `partials` is scratch memory of `flat_partials_bytes`.
void run_step(const Queue& queue, const JudgeGradients& step, const Addresses& at, Sums* partials);
void run_step(const Queue& queue, const UpdateWeights& step, const Addresses& at);
void run_step(const Queue& queue, const UpdateRunningStatistics& step, const Addresses& at);

}  // namespace hpctrain::cuda
