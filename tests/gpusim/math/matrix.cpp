#include "tests/gpusim/math/matrix.hpp"

#include <algorithm>

namespace gpusim {
namespace {

using Lanes [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = float;
static_assert(2 * sizeof(Lanes) == Matrix::tile_columns * sizeof(float));

constexpr int tile_rows = 6;  // Twelve accumulators and their operands fill AVX2's sixteen registers.
constexpr std::int64_t tile_depth = 256;

template <int Rows>
[[gnu::always_inline]] inline void multiply_tile(const Factor& a, const float* b, float* c, std::int64_t stride) {
  Lanes sums[Rows][2] = {};
  for (std::int64_t k = 0; k < a.depth; ++k) {
    const Lanes low = *reinterpret_cast<const Lanes*>(b + k * stride);
    const Lanes high = *reinterpret_cast<const Lanes*>(b + k * stride + 8);
    for (int i = 0; i < Rows; ++i) {
      const float value = a.data[i * a.row_stride + k * a.depth_stride];
      sums[i][0] += value * low;
      sums[i][1] += value * high;
    }
  }
  for (int i = 0; i < Rows; ++i) {
    *reinterpret_cast<Lanes*>(c + i * stride) += sums[i][0];
    *reinterpret_cast<Lanes*>(c + i * stride + 8) += sums[i][1];
  }
}

#ifdef __x86_64__
[[gnu::target_clones("fma", "default")]]
#endif
void multiply_columns(Factor a, const float* b, float* c, std::int64_t stride) {
  for (; a.rows >= tile_rows; a.rows -= tile_rows, a.data += tile_rows * a.row_stride, c += tile_rows * stride) {
    multiply_tile<tile_rows>(a, b, c, stride);
  }
  for (; a.rows > 0; --a.rows, a.data += a.row_stride, c += stride) multiply_tile<1>(a, b, c, stride);
}

}  // namespace

void multiply_add(const Factor& a, const Matrix& b, Matrix& c) {
  for (std::int64_t k = 0; k < a.depth; k += tile_depth) {
    Factor part = a;
    part.data += k * a.depth_stride;
    part.depth = std::min(tile_depth, a.depth - k);
    for (std::int64_t column = 0; column < b.stride(); column += Matrix::tile_columns) {
      multiply_columns(part, b.row(k) + column, c.row(0) + column, b.stride());
    }
  }
}

}  // namespace gpusim
