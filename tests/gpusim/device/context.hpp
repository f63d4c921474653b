#pragma once

#include <cuda_runtime_api.h>

#include <mutex>
#include <vector>

#include "tests/gpusim/device/tenants.hpp"

namespace gpusim {

/// Every entry point holds this while it uses contexts, memory or streams.
[[nodiscard]] std::unique_lock<std::mutex> lock_device();

/// Lets other threads and processes run for a moment. The caller holds the lock, and has it again afterwards.
void yield_device();

/// A primary context.
struct Context {
  int ordinal;
  int gpu;  ///< The host's index.
  Tenancy tenancy;
  const char* implied_by;                  ///< The call that made it on a thread that had selected no device, or null.
  cudaError_t sticky_error = cudaSuccess;  ///< What all calls return once work on the GPU has crashed.
};

/// The host's index of each ordinal. CUDA_VISIBLE_DEVICES is read at the first call.
const std::vector<int>& ordinals();
cudaError_t check_ordinal(int ordinal);

int current_ordinal();
cudaError_t select_device(int ordinal);

/// Finds the calling thread's context, making one on device 0 if the thread has selected none, as `call` really would.
cudaError_t current_context(const char* call, Context*& context);

}  // namespace gpusim
