#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <type_traits>

#include "models/backends/cuda/kernels/grid.hpp"

// Where a kernel has a second launch bound, ptxas would otherwise spill registers for some GPU, to fit more blocks in.

namespace hpctrain::models::cuda {

/// The one place where kernels are launched. The arguments are converted to the kernel's own parameter types.
template <typename... P>
cudaError_t try_launch(void (*kernel)(P...), const Queue& queue, const Grid& grid,
                       std::type_identity_t<P>... arguments) {
  void* addresses[] = {&arguments..., nullptr};
  // CUDA 12.0 takes a `const T*`, from which no function type can be deduced.
  return cudaLaunchKernel<void(P...)>(kernel, dim3(grid.blocks), dim3(grid.threads_x, grid.threads_y), addresses, 0,
                                      queue.stream);
}

/// Throws an Error that quotes `name` if the launch fails.
template <typename... P>
void launch(void (*kernel)(P...), const char* name, const Queue& queue, const Grid& grid,
            std::type_identity_t<P>... arguments) {
  check(try_launch(kernel, queue, grid, arguments...), name);
}

/// This and `grid_threads` are the start and the stride of a grid-stride loop.
__device__ __forceinline__ int64_t grid_thread() { return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ __forceinline__ int64_t grid_threads() { return static_cast<int64_t>(gridDim.x) * blockDim.x; }

}  // namespace hpctrain::models::cuda
