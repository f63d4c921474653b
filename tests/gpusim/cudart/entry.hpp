#pragma once

#include <cuda_runtime_api.h>

#include "tests/gpusim/device/context.hpp"

namespace gpusim {

/// Keeps a failure for the thread's cudaGetLastError, and returns it.
cudaError_t remember(cudaError_t error);

/// The error, remembered, of a fault that is injected in this call. See `fault_in`.
cudaError_t injected_error(const char* call);

/// The frame of a call that needs a context, and so makes one if the thread has none.
template <typename Body>
cudaError_t with_context(const char* call, const Body& body) {
  if (const cudaError_t error = injected_error(call)) return error;
  const auto lock = lock_device();
  Context* context = nullptr;
  const cudaError_t error = current_context(call, context);
  return remember(error != cudaSuccess ? error : body(*context));
}

}  // namespace gpusim
