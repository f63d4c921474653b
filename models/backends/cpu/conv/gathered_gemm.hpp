#pragma once

#include <cstdint>
#include <span>

namespace hpctrain::models::cpu {

/// A GEMM whose left matrix is gathered through offsets, so that no im2col copy is needed:
/// result[r][c] = the sum over i of values[rows[r] + terms[i]] * dense[i][c].
struct GatheredGemm {
  const float* values;
  std::span<const int64_t> rows, terms;
  const float* dense;
  int64_t columns;         ///< a multiple of twice `vector_lanes()`
  bool is_narrow = false;  ///< whether only the first vector of the columns is wanted
};

/// These write the GEMM's result to `result`, or add it.
void write_gemm(const GatheredGemm& gemm, float* result);
void add_gemm(const GatheredGemm& gemm, float* result);

/// In this GEMM each float holds a pair of BFloat16. It needs `has_bf16_vectors()`.
void add_gemm_of_pairs(const GatheredGemm& gemm, float* result);

}  // namespace hpctrain::models::cpu
