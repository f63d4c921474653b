#pragma once

#include <bit>
#include <cmath>

#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/reduce.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"

// For kernels that reduce along each row of a matrix. A team of threads takes a row: one thread for a few columns, and
// up to a block for thousands. A kernel may read its row several times, since the cache keeps it.

namespace hpctrain::models::cuda {

struct Rows {
  Rows(Precision precision, int64_t rows, int64_t row_length)
      : count(rows),
        columns(row_length),
        width(pack_width(precision, columns)),
        team(static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(columns / width / 2, 1, block_threads)))) {}

  Grid grid(const Queue& queue) const { return flat_grid(queue, count * team); }

  int64_t count, columns;
  int width;  ///< of a pack
  int team;   ///< a power of two
};

/// An array of floats that holds the same row for all.
struct ByColumn {
  const float* values;
};

/// One thread's share of a row. Each function calls the one that it is given with an element of each of `arrays`, which
/// are matrices of T or ByColumn. All of a block's threads must call `sum` and `max` together.
template <typename T, int N>
struct Row {
  template <typename Term, typename... Arrays>
  __device__ __forceinline__ float sum(const Term& term, Arrays... arrays) const {
    const auto add = [](float a, float b) { return a + b; };
    return reduce(0, add, term, arrays...);
  }

  /// It ignores NaN, as fmaxf does.
  template <typename Term, typename... Arrays>
  __device__ __forceinline__ float max(const Term& term, Arrays... arrays) const {
    const auto larger = [](float a, float b) { return fmaxf(a, b); };
    return reduce(-INFINITY, larger, term, arrays...);
  }

  template <typename Function, typename... Arrays>
  __device__ __forceinline__ void write(T* matrix, const Function& function, Arrays... arrays) const {
    for (int64_t column = lane * N; is_live && column < columns; column += team * N)
      store(matrix, index * columns + column, map(function, fetch(arrays, column)...));
  }

  int64_t index, columns;
  int lane, team;
  bool is_live;  ///< Threads beyond the last row repeat it, and must write nothing.

 private:
  __device__ __forceinline__ Pack<T, N> fetch(const T* matrix, int64_t column) const {
    return load<T, N>(matrix, index * columns + column);
  }
  __device__ __forceinline__ Pack<float, N> fetch(ByColumn row, int64_t column) const {
    return load<float, N>(row.values, column);
  }

  template <typename Function, typename... Packs>
  __device__ __forceinline__ static Pack<T, N> map(const Function& function, Packs... packs) {
    float results[N];
#pragma unroll
    for (int i = 0; i < N; ++i) results[i] = function(packs[i]...);
    return pack_of<T, N>([&](int i) { return results[i]; });
  }

  template <typename Combine, typename Term, typename... Packs>
  __device__ __forceinline__ static float fold(const Combine& combine, const Term& term, Packs... packs) {
    float total = term(packs[0]...);
#pragma unroll
    for (int i = 1; i < N; ++i) total = combine(total, term(packs[i]...));
    return total;
  }

  template <typename Combine, typename Term, typename... Arrays>
  __device__ __forceinline__ float reduce(float total, const Combine& combine, const Term& term,
                                          Arrays... arrays) const {
#pragma unroll 2
    for (int64_t column = lane * N; column < columns; column += team * N)
      total = combine(total, fold(combine, term, fetch(arrays, column)...));
    for (int distance = min(team, warp_threads) / 2; distance > 0; distance /= 2)
      total = combine(total, __shfl_xor_sync(whole_warp, total, distance));
    if (team <= warp_threads) return total;

    __shared__ float of_warp[block_threads / warp_threads];
    if (threadIdx.x % warp_threads == 0) of_warp[threadIdx.x / warp_threads] = total;
    __syncthreads();
    const float* of_team = of_warp + (threadIdx.x - lane) / warp_threads;
    total = of_team[0];
    for (int warp = 1; warp < team / warp_threads; ++warp) total = combine(total, of_team[warp]);
    __syncthreads();
    return total;
  }
};

/// Calls `body(Row<T, N>)` in a kernel that was launched on `rows.grid`.
template <typename T, int N, typename Body>
__device__ __forceinline__ void for_each_row(const Rows& rows, const Body& body) {
  const int in_block = blockDim.x / rows.team, own = threadIdx.x / rows.team, lane = threadIdx.x % rows.team;
#pragma unroll 1
  for (int64_t first = int64_t{blockIdx.x} * in_block; first < rows.count; first += int64_t{gridDim.x} * in_block)
    body(Row<T, N>{min(first + own, rows.count - 1), rows.columns, lane, rows.team, first + own < rows.count});
}

}  // namespace hpctrain::models::cuda
