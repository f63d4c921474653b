#pragma once

#include <cuda_runtime_api.h>

#include "tests/gpusim/device/capture.hpp"

namespace gpusim {

/// Keeps a failure for the thread's cudaGetLastError, and returns it.
cudaError_t remember(cudaError_t error);

/// Returns the error of a fault that is injected in this call, and keeps it as the last error. See `fault_in`.
cudaError_t injected_error(const char* call);

/// Wraps a call that needs a context, and makes one if the thread has none.
template <typename Body>
cudaError_t with_context(const char* call, const Body& body) {
  if (const cudaError_t error = injected_error(call)) return error;
  const auto lock = lock_device();
  Context* context = nullptr;
  if (const cudaError_t error = current_context(call, context)) return remember(error);
  return remember(context->sticky_error != cudaSuccess ? context->sticky_error : body(*context));
}

/// Wraps a call that queues work on a stream or queries it.
template <typename Body>
cudaError_t with_stream(const char* call, cudaStream_t handle, const Body& body) {
  return with_context(call, [&](Context& context) {
    Stream& stream = find_stream(context, handle, call);
    const cudaError_t error = Capture::check_usable(stream);
    return error != cudaSuccess ? error : body(stream);
  });
}

/// Wraps a call that is unsafe during a capture, such as an allocation.
template <typename Body>
cudaError_t outside_capture(const char* call, const Body& body) {
  return with_context(call, [&](Context& context) {
    const cudaError_t error = Capture::check_unsafe_call();
    return error != cudaSuccess ? error : body(context);
  });
}

/// How many graphs the process has launched.
long graph_launches();

}  // namespace gpusim
