#pragma once

#include <cstdint>
#include <cstring>
#include <span>

namespace hpctrain::cpu {

/// result[r][c] = the sum over i of values[rows[r] + terms[i]] * dense[i][c].
struct GatheredProduct {
  const float* values;
  std::span<const int64_t> rows, terms;
  const float* dense;
  int64_t columns;  ///< a multiple of twice `vector_lanes()`
};

namespace detail {

template <int lanes>
struct Floats {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias that depends on a template parameter.
  typedef float Vector __attribute__((vector_size(lanes * sizeof(float))));
};

/// The sums of `height` rows and two vectors of columns, which stay in registers.
template <int lanes, int height, bool adds>
void multiply_patch(const GatheredProduct& product, const int64_t* rows, const float* dense, float* result) {
  using Vector = typename Floats<lanes>::Vector;
  const int64_t columns = product.columns;
  const float* values[height];
  Vector sums[height][2];
#pragma GCC unroll 8
  for (int r = 0; r < height; ++r) {
    values[r] = product.values + rows[r];
    sums[r][0] = sums[r][1] = Vector{};
  }
  for (const int64_t term : product.terms) {
    Vector left, right;
    std::memcpy(&left, dense, sizeof left);
    std::memcpy(&right, dense + lanes, sizeof right);
    dense += columns;
#pragma GCC unroll 8
    for (int r = 0; r < height; ++r) {
      sums[r][0] += values[r][term] * left;
      sums[r][1] += values[r][term] * right;
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < 2 * height; ++i) {
    float* place = result + i / 2 * columns + i % 2 * lanes;
    Vector total = sums[i / 2][i % 2];
    if constexpr (adds) {
      Vector before;
      std::memcpy(&before, place, sizeof before);
      total += before;
    }
    std::memcpy(place, &total, sizeof total);
  }
}

template <int lanes, int height, bool adds>
void multiply_rows(const GatheredProduct& product, size_t first, float* result) {
  for (; first + height <= product.rows.size(); first += height) {
    for (int64_t c = 0; c < product.columns; c += 2 * lanes) {
      multiply_patch<lanes, height, adds>(product, &product.rows[first], product.dense + c,
                                          result + first * product.columns + c);
    }
  }
  if constexpr (height > 1) multiply_rows<lanes, height / 2, adds>(product, first, result);
}

}  // namespace detail

/// Writes the product to `result`, or adds it. For a `vectorised` body.
template <int lanes, bool adds>
void multiply(const GatheredProduct& product, float* result) {
  // Twelve sums and their operands fill sixteen registers.
  detail::multiply_rows<lanes, 6, adds>(product, 0, result);
}

}  // namespace hpctrain::cpu
