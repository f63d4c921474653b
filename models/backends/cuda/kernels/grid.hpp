#pragma once

#include <algorithm>
#include <cstdint>

#include "core/shape.hpp"
#include "models/backends/cuda/device/streams.hpp"

namespace hpctrain::models::cuda {

inline constexpr int warp_threads = 32;
inline constexpr int block_threads = 256;  ///< the most in any of our blocks

/// Blocks are counted along x alone, the only axis that takes more than 65535.
struct Grid {
  unsigned blocks = 1;
  unsigned threads_x = 1;
  unsigned threads_y = 1;
};

/// These cap a kernel's blocks for each multiprocessor. Both are whole waves at 2, 3 or 6 resident blocks. Reductions
/// have fewer, because each block leaves a partial result.
inline constexpr int mapping_blocks = 24;
inline constexpr int summing_blocks = 6;

/// Sizes a grid-stride loop over `items`, in whole warps: a thread for each item, until the GPU is full.
inline Grid flat_grid(const Queue& queue, int64_t items, int blocks_each = mapping_blocks) {
  const int64_t threads = std::clamp<int64_t>(round_up(items, warp_threads), warp_threads, block_threads);
  const int64_t blocks = std::clamp<int64_t>(ceil_div(items, threads), 1, queue.multiprocessors * blocks_each);
  return {static_cast<unsigned>(blocks), static_cast<unsigned>(threads)};
}

/// Two accumulators that are reduced side by side.
struct alignas(16) Sums {
  double first;
  double second;
};

/// Returns the size of the partial results of a reduction over a flat grid, one for each block.
inline size_t flat_partials_bytes(const Queue& queue) { return sizeof(Sums) * queue.multiprocessors * summing_blocks; }

}  // namespace hpctrain::models::cuda
