#pragma once

#include <cuda_runtime_api.h>

#include "core/error.hpp"
#include "core/handle.hpp"

namespace hpctrain::models::cuda {

/// As in "out of memory (cudaErrorMemoryAllocation)".
std::string describe(cudaError_t status);

/// CUDA says "out of memory" also when it is refused address space, of which it reserves far more than it uses. So
/// if this process has a limit on that, this throws an Error that blames it for `what` having failed.
void blame_address_space_limit(std::string_view what);

/// Throws an Error that quotes `call`, unless it succeeded.
void check(cudaError_t status, const char* call);

/// Checks a call of the CUDA runtime, cuDNN or cuBLAS.
#define HPCTRAIN_CUDA_CHECK(call) ::hpctrain::models::cuda::check((call), #call)

using Stream = Handle<cudaStream_t, cudaStreamDestroy>;
using EventHandle = Handle<cudaEvent_t, cudaEventDestroy>;

enum class Priority { normal, high };

/// Makes a non-blocking stream, which does not synchronise with the default stream.
Stream make_stream(Priority priority);
/// Makes an event for ordering only, with timing disabled.
EventHandle make_event_handle();

/// The stream that kernels are launched on, and the GPU's multiprocessors, by which grids are sized.
struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 1;
};

}  // namespace hpctrain::models::cuda
