#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/gpusim/math/number.hpp"

// The arithmetic of cuDNN's graph operations, on batches of matrices.

namespace gpusim {

/// Floats of four dimensions, which lie as a tensor's descriptor says. What lies between them is NaN.
struct Strided {
  using Sizes = std::array<std::int64_t, 4>;

  Strided(const Sizes& lengths, const Sizes& steps);

  /// The distance from the first element to the last, and one more.
  static std::int64_t span(const Sizes& lengths, const Sizes& steps);
  /// A dimension of size 1 is broadcast.
  std::int64_t offset(const Sizes& index) const;

  void load_from(void* data, Number type);
  void store_to(void* data, Number type) const;
  void round_to(Number type);

  Sizes sizes, strides;
  std::vector<float> values;
};

enum class Pointwise { identity, exp, add, sub, mul };

/// The unary modes disregard `b`.
void pointwise(Pointwise mode, const Strided& x, const Strided& b, Strided& y);
/// Sums over each dimension in which `y` has the size 1.
void reduce_by_sum(const Strided& x, Strided& y);
/// c = a b for each matrix. The factors are rounded to `type`, and each sum starts at its term `first_term`.
void matmul(Strided a, Strided b, Number type, std::int64_t first_term, Strided& c);
/// o = softmax(scale * q k') v, and `stats` is each row's log-sum-exp. As in flash attention, the exponentials are
/// rounded to `type` for the second product, and divided by their sum afterwards.
void attention_forward(const Strided& q, Strided k, const Strided& v, float scale, Number type, Strided& o,
                       Strided& stats);

}  // namespace gpusim
