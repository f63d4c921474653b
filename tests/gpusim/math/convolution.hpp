#pragma once

#include <array>
#include <cstdint>

#include "tests/gpusim/math/number.hpp"

namespace gpusim {

/// Depth, height and width. Fewer dimensions are padded in front.
using Spatial = std::array<std::int64_t, 3>;

/// Samples, or a filter's output channels, are its `outer` dimension. Strides are in elements.
struct Tensor {
  void* data = nullptr;
  Number type = Number::f32;
  std::int64_t outer = 0;
  std::int64_t channels = 0;  ///< In one group.
  Spatial size{1, 1, 1};
  std::int64_t outer_stride = 0;
  std::int64_t group_stride = 0;
  std::int64_t channel_stride = 0;
  Spatial stride{};
};

enum class Direction { forward, data_gradient, weight_gradient };

/// The direction tells which of `y`, `x` and `w` is the result: alpha * computed + beta * what it held.
struct Convolution {
  Direction direction;
  Tensor x;
  Tensor w;
  Tensor y;
  std::int64_t groups = 1;
  Spatial stride{1, 1, 1};
  Spatial dilation{1, 1, 1};
  Spatial padding{};  ///< In front. That behind follows from the size of `y`.
  bool flipped = false;
  float alpha = 1;
  float beta = 0;
};

void convolve(const Convolution& convolution);

}  // namespace gpusim
