#pragma once

#include <string>

#include "models/backends/cuda/device/streams.hpp"

namespace hpctrain::models::cuda {

/// The card that this process uses.
struct Gpu {
  int ordinal = 0;
  std::string name;
  std::string uuid;
  int major = 0;  ///< of the compute capability
  int minor = 0;
  int multiprocessors = 0;
};

/// Makes the GPU's context, current on this thread. Throws ExitCode::unavailable if the card cannot be had.
Gpu claim_gpu(int ordinal);

/// Throws ExitCode::unavailable if this build has no kernels that the card can run.
void require_kernels(const Gpu& gpu, const Queue& queue);

}  // namespace hpctrain::models::cuda
