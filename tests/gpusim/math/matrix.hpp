#pragma once

#include <cstdint>
#include <vector>

namespace gpusim {

/// Zeroed floats, row by row, with rows padded to the width that `multiply_add` works in.
class Matrix {
 public:
  static constexpr std::int64_t tile_columns = 16;

  Matrix(std::int64_t rows, std::int64_t columns)
      : stride_((columns + tile_columns - 1) / tile_columns * tile_columns), values_(rows * stride_) {}

  float* row(std::int64_t index) { return values_.data() + index * stride_; }
  const float* row(std::int64_t index) const { return values_.data() + index * stride_; }
  std::int64_t stride() const { return stride_; }

 private:
  std::int64_t stride_;
  std::vector<float> values_;
};

/// The left operand of a GEMM: `rows` by `depth` values, with any strides.
struct Factor {
  const float* data;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t row_stride;
  std::int64_t depth_stride;
};

/// c += a * b, where `b` and `c` have the same number of columns.
void multiply_add(const Factor& a, const Matrix& b, Matrix& c);

}  // namespace gpusim
