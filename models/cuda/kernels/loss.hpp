#pragma once

#include "models/cuda/kernels/grid.hpp"
#include "models/plan/steps.hpp"

namespace hpctrain::cuda {

/// Where the buffers of a Loss are.
struct LossOperands {
  const void* output;
  const void* targets;
  void* doutput;  ///< may be null
  Tally* tally;
  Sums* partials;  ///< scratch memory of `flat_partials_bytes`
};

void take_loss(const Queue& queue, Precision precision, const Loss& step, int64_t samples,
               const LossOperands& operands);

}  // namespace hpctrain::cuda
