#pragma once

#include <array>
#include <cstddef>

// Winograd's F(2x2, 3x3). A 4x4 patch of the input and a 3x3 kernel each become a Winograd transform of 16 values,
// whose products give a 2x2 tile of the output: 16 multiplications for 36. The coefficients are only 1 and 1/2, so it
// rounds about as the plain sum does, which is not true of larger tiles. With depth as a third axis it is 64 for 216.

namespace hpctrain::models::cpu::winograd {

/// Those of one plane.
inline constexpr int frequencies = 16;

/// Applies a transform of one axis along both.
template <typename Value, size_t size, typename Transform>
auto along_both_axes(const std::array<std::array<Value, size>, size>& square, const Transform& transform) {
  using Line = decltype(transform(square[0]));
  constexpr size_t new_size = std::tuple_size_v<Line>;
  std::array<std::array<Value, size>, new_size> columns;
#pragma GCC unroll 4
  for (size_t row = 0; row < size; ++row) {
    const Line line = transform(square[row]);
#pragma GCC unroll 4
    for (size_t column = 0; column < new_size; ++column) columns[column][row] = line[column];
  }
  std::array<Line, new_size> result;
#pragma GCC unroll 4
  for (size_t column = 0; column < new_size; ++column) {
    const Line line = transform(columns[column]);
#pragma GCC unroll 4
    for (size_t row = 0; row < new_size; ++row) result[row][column] = line[row];
  }
  return result;
}

/// The Winograd transform of a patch, of a kernel, or of a tile of the output's gradient, told apart by their sizes.
struct ForwardTransform {
  template <typename Value>
  std::array<Value, 4> operator()(const std::array<Value, 4>& x) const {
    return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
  }
  template <typename Value>
  std::array<Value, 4> operator()(const std::array<Value, 3>& w) const {
    return {w[0], (w[0] + w[2] + w[1]) * 0.5F, (w[0] + w[2] - w[1]) * 0.5F, w[2]};
  }
  template <typename Value>
  std::array<Value, 4> operator()(const std::array<Value, 2>& dy) const {
    return {dy[0], dy[0] + dy[1], dy[0] - dy[1], -dy[1]};
  }
};

/// From the product of a patch's and a kernel's Winograd transforms.
struct OutputTransform {
  template <typename Value>
  std::array<Value, 2> operator()(const std::array<Value, 4>& s) const {
    return {s[0] + s[1] + s[2], s[1] - s[2] - s[3]};
  }
};

/// From the product of a patch's and a gradient tile's Winograd transforms.
struct FilterGradientTransform {
  template <typename Value>
  std::array<Value, 3> operator()(const std::array<Value, 4>& s) const {
    const Value middle = (s[1] + s[2]) * 0.5F;
    return {s[0] + middle, (s[1] - s[2]) * 0.5F, middle + s[3]};
  }
};

/// The transforms along depth, which go a plane at a time: how much each plane gives to each frequency. A kernel's
/// gradient takes as much from each, and so does a tile of the output.
inline constexpr std::array<std::array<float, 3>, 4> kernel_shares{
    {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
inline constexpr std::array<std::array<float, 2>, 4> tile_shares{{{1, 0}, {1, 1}, {1, -1}, {0, -1}}};
/// Only two of a patch's planes give to each frequency.
inline constexpr std::array<std::array<int, 2>, 4> patch_planes{{{0, 2}, {1, 2}, {1, 2}, {1, 3}}};
inline constexpr std::array<std::array<float, 2>, 4> patch_shares{{{1, -1}, {1, 1}, {-1, 1}, {1, -1}}};

}  // namespace hpctrain::models::cpu::winograd
