#pragma once

#include "models/backends/cuda/kernels/launch.cuh"

// These reductions add in a fixed order, so that the same inputs give the same bits. Every thread of the warp or block
// must call them.

namespace hpctrain::models::cuda {

inline constexpr unsigned whole_warp = 0xffffffffU;

__device__ __forceinline__ void add(Sums& total, const Sums& term) {
  total.first += term.first;
  total.second += term.second;
}

/// Gives each thread the sum over its team: `team` neighbours, a power of two up to a warp.
template <typename T>
__device__ __forceinline__ T team_sum(T value, int team) {
  for (int distance = team / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(whole_warp, value, distance);
  return value;
}

__device__ __forceinline__ Sums team_sum(const Sums& sums, int team) {
  return {team_sum(sums.first, team), team_sum(sums.second, team)};
}

/// Gives thread 0 the sum over a one-dimensional block of whole warps. Two calls need a barrier between them.
__device__ __forceinline__ Sums block_sum(Sums sums) {
  __shared__ Sums of_warp[block_threads / warp_threads];
  sums = team_sum(sums, warp_threads);
  if (threadIdx.x % warp_threads == 0) of_warp[threadIdx.x / warp_threads] = sums;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned warp = 1; warp < blockDim.x / warp_threads; ++warp) add(sums, of_warp[warp]);
  }
  return sums;
}

/// Gives thread 0 the sum of the partial results that the blocks of an earlier kernel left.
__device__ __forceinline__ Sums sum_partials(const Sums* partials, unsigned count) {
  Sums sums{};
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) add(sums, partials[i]);
  return block_sum(sums);
}

}  // namespace hpctrain::models::cuda
