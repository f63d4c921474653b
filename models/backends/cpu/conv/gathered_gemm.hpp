#pragma once

#include <cstdint>
#include <span>

namespace hpctrain::cpu {

/// result[r][c] = the sum over i of values[rows[r] + terms[i]] * dense[i][c].
struct GatheredProduct {
  const float* values;
  std::span<const int64_t> rows, terms;
  const float* dense;
  int64_t columns;  ///< a multiple of twice `vector_lanes()`
};

/// Writes the product to `result`, or adds it.
void write_product(const GatheredProduct& product, float* result);
void add_product(const GatheredProduct& product, float* result);

/// For a product whose floats each hold a pair of BFloat16 instead. It needs `has_bf16_vectors()`.
void add_product_of_pairs(const GatheredProduct& product, float* result);

}  // namespace hpctrain::cpu
