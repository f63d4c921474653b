#pragma once

#include <bit>

#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/numbers.cuh"

// Sums down the columns of each matrix in [outer][rows][columns], in a fixed order.

namespace hpctrain::models::cuda {

/// Where sums go. They are added to `y` if it `accumulates`, and dropped if it is null.
struct SumTarget {
  AnyFloatArray y;
  bool accumulates = false;
};

/// How threads share the sums out. A team is `lanes` packs wide and `height` rows high, and sums one strip of one chunk
/// of a matrix's rows. A block holds several teams if they are small, and there are several chunks only if the GPU
/// would otherwise not be full.
struct ColumnTeams {
  static constexpr int rows_at_once = 4;

  /// If `columns` is 1 and `width` is larger, a pack holds `width` consecutive rows, and `folds` is set.
  ColumnTeams(const Queue& queue, int64_t outer, int64_t all_rows, int64_t columns, int width, bool may_cut)
      : folds(columns < width),
        rows(folds ? all_rows / width : all_rows),
        packs(folds ? 1 : columns / width),
        strips(ceil_div(packs, warp_threads)),
        lanes(static_cast<int>(ceil_div(packs, strips.value()))),
        height(static_cast<int>(
            std::bit_floor<uint64_t>(std::min<int64_t>(block_threads / lanes, ceil_div(rows, rows_at_once))))),
        in_block(block_threads / (lanes * height)),
        chunks(std::clamp<int64_t>(may_cut ? queue.multiprocessors * summing_blocks / (outer * strips.value()) : 1, 1,
                                   ceil_div(rows, 4 * rows_at_once * height))),
        count(outer * chunks.value() * strips.value()),
        grid{
            static_cast<unsigned>(std::min<int64_t>(ceil_div(count, in_block), queue.multiprocessors * mapping_blocks)),
            static_cast<unsigned>(std::min<int64_t>(count, in_block) * lanes * height)} {}

  bool folds;
  int64_t rows, packs;
  Divisor strips;
  int lanes, height, in_block;
  Divisor chunks;
  int64_t count;
  Grid grid;
};

/// Writes [outer][chunks][columns] for each of `Terms::kinds` sums. `terms.fetch(row, index)` loads a pack of
/// `Terms::width`, and `Terms::term(fetched, kind, i)` is what its element `i` adds to a sum.
template <typename Terms>
__global__ void __launch_bounds__(block_threads, 2)
    column_sums_kernel(ColumnTeams teams, Terms terms, SumTarget first, SumTarget second) {
  constexpr int N = Terms::width, values = Terms::kinds * N, at_once = ColumnTeams::rows_at_once;
  __shared__ float shared[values][block_threads];
  const int thread = threadIdx.x, lane = thread % teams.lanes, level = thread / teams.lanes % teams.height;
  const int team = thread / (teams.lanes * teams.height);
  const int64_t step = teams.chunks.value() * teams.height;
#pragma unroll 1
  for (int64_t start = int64_t{blockIdx.x} * teams.in_block; start < teams.count;
       start += int64_t{gridDim.x} * teams.in_block) {
    int64_t matrix = start + team;
    const int64_t pack = teams.strips.divide(matrix) * teams.lanes + lane, result_row = matrix;
    const int64_t chunk = teams.chunks.divide(matrix);
    const bool is_live = start + team < teams.count && pack < teams.packs;

    double sums[values] = {};
#pragma unroll 1
    for (int64_t row = chunk * teams.height + level; is_live && row < teams.rows; row += at_once * step) {
      typename Terms::Fetched fetched[at_once];
#pragma unroll
      for (int r = 0; r < at_once; ++r) {
        const int64_t at = matrix * teams.rows + (row + r * step < teams.rows ? row + r * step : row);
        fetched[r] = terms.fetch(at, (at * teams.packs + pack) * N);
      }
#pragma unroll
      for (int v = 0; v < values; ++v) {
        // Most GPUs are slow with doubles, so a few terms are first added as floats.
        float few = 0;
#pragma unroll
        for (int r = 0; r < at_once; ++r)
          few += row + r * step < teams.rows ? Terms::term(fetched[r], v / N, v % N) : 0;
        sums[v] += few;
      }
    }

#pragma unroll
    for (int v = 0; v < values; ++v) shared[v][thread] = static_cast<float>(sums[v]);
    for (int half = teams.height / 2; half > 0; half /= 2) {
      __syncthreads();
      if (level >= half) continue;
#pragma unroll
      for (int v = 0; v < values; ++v) shared[v][thread] += shared[v][thread + half * teams.lanes];
    }
#pragma unroll
    for (int kind = 0; kind < Terms::kinds; ++kind) {
      const SumTarget to = kind == 0 ? first : second;
      if (!is_live || level > 0 || to.y.data == nullptr) continue;
      const int64_t index = teams.folds ? result_row : (result_row * teams.packs + pack) * N;
      const auto before = [&](int i) { return to.accumulates ? static_cast<float*>(to.y.data)[index + i] : 0.0F; };
      if (teams.folds) {
        float total = 0;
#pragma unroll
        for (int i = 0; i < N; ++i) total += shared[kind * N + i][thread];
        store_rounded<1>(to.y, index, [&](int) { return before(0) + total; });
      } else {
        store_rounded<N>(to.y, index, [&](int i) { return before(i) + shared[kind * N + i][thread]; });
      }
    }
    __syncthreads();
  }
}

/// Sums the float[outer][chunks][columns] that a first kernel left.
void sum_chunks(const Queue& queue, int64_t outer, int64_t chunks, int64_t columns, float* partials,
                const SumTarget& target);

}  // namespace hpctrain::models::cuda
