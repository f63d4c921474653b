#pragma once

#include <cstdint>
#include <span>

namespace hpctrain::models::cpu {

/// result[r][c] = the sum over i of values[rows[r] + terms[i]] * dense[i][c].
struct GatheredGemm {
  const float* values;
  std::span<const int64_t> rows, terms;
  const float* dense;
  int64_t columns;  ///< a multiple of twice `vector_lanes()`
};

/// Writes the product to `result`, or adds it.
void write_gemm(const GatheredGemm& gemm, float* result);
void add_gemm(const GatheredGemm& gemm, float* result);

/// For a product whose floats each hold a pair of BFloat16 instead. It needs `has_bf16_vectors()`.
void add_gemm_of_pairs(const GatheredGemm& gemm, float* result);

}  // namespace hpctrain::models::cpu
