#include "models/backends/cpu/conv/gathered_gemm.hpp"

#include <array>

#include "models/backends/cpu/conv/bf16_vectors.hpp"
#include "models/backends/cpu/device/vectors.hpp"

namespace hpctrain::models::cpu {
namespace {

/// This is the micro-kernel. Its accumulators, `height` rows by one or two vectors of columns, stay in registers.
template <int lanes, int height, int vectors, bool adds, bool pairs>
void multiply_patch(const GatheredGemm& gemm, const int64_t* rows, const float* dense, float* result) {
  using Vector = FloatVector<lanes>;
  const int64_t columns = gemm.columns;
  std::array<const float*, height> values;
  std::array<Vector, height> left_sums, right_sums;
#pragma GCC unroll 8
  for (int r = 0; r < height; ++r) {
    values[r] = gemm.values + rows[r];
    left_sums[r] = right_sums[r] = Vector{};
  }
#pragma GCC unroll 2
  for (const int64_t term : gemm.terms) {
    const Vector left = Vector::load(dense);
    const Vector right = Vector::load(dense + (vectors - 1) * lanes);
    dense += columns;
#pragma GCC unroll 8
    for (int r = 0; r < height; ++r) {
      add_term<pairs>(left_sums[r], left, values[r][term]);
      if (vectors == 2) add_term<pairs>(right_sums[r], right, values[r][term]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < height; ++r, result += columns) {
    (adds ? left_sums[r] + Vector::load(result) : left_sums[r]).store(result);
    if (vectors == 2) (adds ? right_sums[r] + Vector::load(result + lanes) : right_sums[r]).store(result + lanes);
  }
}

template <int lanes, int height, int vectors, bool adds, bool pairs = false>
void multiply_rows(const GatheredGemm& gemm, size_t first, float* result) {
  for (; first + height <= gemm.rows.size(); first += height) {
    for (int64_t c = 0; c < (vectors == 1 ? lanes : gemm.columns); c += 2 * lanes) {
      multiply_patch<lanes, height, vectors, adds, pairs>(gemm, &gemm.rows[first], gemm.dense + c,
                                                          result + first * gemm.columns + c);
    }
  }
  constexpr int fewer = vectors == 1 ? height / 2 : height - 1;
  if constexpr (height > 1) multiply_rows<lanes, fewer, vectors, adds, pairs>(gemm, first, result);
}

template <bool adds>
void multiply(const GatheredGemm& gemm, float* result) {
  // Eight accumulators hide the latency of a multiply-add, and twelve with their operands fill sixteen registers.
  if (gemm.is_narrow)
    return vectorised([=](auto lanes) { multiply_rows<decltype(lanes)::value, 8, 1, adds>(gemm, 0, result); });
  vectorised([=](auto lanes) { multiply_rows<decltype(lanes)::value, 6, 2, adds>(gemm, 0, result); });
}

}  // namespace

void write_gemm(const GatheredGemm& gemm, float* result) { multiply<false>(gemm, result); }
void add_gemm(const GatheredGemm& gemm, float* result) { multiply<true>(gemm, result); }

void add_gemm_of_pairs(const GatheredGemm& gemm, float* result) {
  with_bf16_vectors([=](auto lanes) { multiply_rows<decltype(lanes)::value, 6, 2, true, true>(gemm, 0, result); });
}

}  // namespace hpctrain::models::cpu
