#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/host_device.hpp"

namespace hpctrain {

/// One number for each spatial axis. Data of fewer axes uses the last ones: 1-D is W, and 2-D is H and W.
struct Extent {
  int64_t d = 1;
  int64_t h = 1;
  int64_t w = 1;

  HPCTRAIN_HOST_DEVICE int64_t volume() const { return d * h * w; }
  int64_t& operator[](int axis) { return axis == 0 ? d : axis == 1 ? h : w; }
  int64_t operator[](int axis) const { return axis == 0 ? d : axis == 1 ? h : w; }
  bool operator==(const Extent&) const = default;
};

/// The shape of one sample of a tensor.
struct Shape {
  int64_t channels = 1;
  Extent extent;
  int rank = 0;  ///< spatial axes, 0 to 3

  HPCTRAIN_HOST_DEVICE int64_t positions() const { return extent.volume(); }
  HPCTRAIN_HOST_DEVICE int64_t elements() const { return channels * positions(); }
  bool operator==(const Shape&) const = default;
};

/// The sizes of the last `rank` axes.
std::vector<int64_t> spatial_sizes(const Extent& extent, int rank);

/// The inverse of `spatial_sizes`, for up to three sizes.
Extent extent_of(const std::vector<int64_t>& sizes);

/// As in "64x128x128".
std::string size_text(const std::vector<int64_t>& sizes);
/// Channels first, as in "3x224x224".
std::string to_string(const Shape& shape);

HPCTRAIN_HOST_DEVICE constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
HPCTRAIN_HOST_DEVICE constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace hpctrain
