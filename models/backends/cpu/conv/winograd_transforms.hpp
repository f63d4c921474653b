#pragma once

#include <array>
#include <cstddef>

// This is Winograd's F(2x2, 3x3), in the notation of Lavin and Gray. A 4x4 input patch d and a 3x3 filter g give a 2x2
// output tile y = A^T [(G g G^T) * (B^T d B)] A, where * is elementwise: 16 multiplications instead of 36, or 64
// instead of 216 in 3-D. The coefficients are only 1 and 1/2, so it rounds about as a direct convolution does, which is
// not true of larger tiles.

namespace hpctrain::models::cpu::winograd {

/// One 4x4 plane of a transform has this many components.
inline constexpr int components = 16;

/// Applies a 1-D transform M to the rows and then to the columns, which gives M X M^T.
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

/// The 1-D transforms B^T x, G w and A dy, of an input patch, a filter and a gradient tile, told apart by their sizes.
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

/// The 1-D output transform A^T s, where s is the transformed patch times the transformed filter.
struct OutputTransform {
  template <typename Value>
  std::array<Value, 2> operator()(const std::array<Value, 4>& s) const {
    return {s[0] + s[1] + s[2], s[1] - s[2] - s[3]};
  }
};

/// The 1-D transform G^T s that gives a filter's gradient, where s is the transformed patch times the transformed dy.
struct FilterGradientTransform {
  template <typename Value>
  std::array<Value, 3> operator()(const std::array<Value, 4>& s) const {
    const Value middle = (s[1] + s[2]) * 0.5F;
    return {s[0] + middle, (s[1] - s[2]) * 0.5F, middle + s[3]};
  }
};

/// These are the matrices G and A, for the transforms along depth, which go a plane at a time. The filter's gradient
/// and the output use their transposes.
inline constexpr std::array<std::array<float, 3>, 4> filter_coefficients{
    {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}}};
inline constexpr std::array<std::array<float, 2>, 4> tile_coefficients{{{1, 0}, {1, 1}, {1, -1}, {0, -1}}};
/// This is B^T in sparse form, since each of its rows has two non-zero entries.
inline constexpr std::array<std::array<int, 2>, 4> patch_planes{{{0, 2}, {1, 2}, {1, 2}, {1, 3}}};
inline constexpr std::array<std::array<float, 2>, 4> patch_coefficients{{{1, -1}, {1, 1}, {-1, 1}, {1, -1}}};

}  // namespace hpctrain::models::cpu::winograd
