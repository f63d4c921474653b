#pragma once

#include <bit>
#include <cstdint>

#include "core/shape.hpp"

namespace hpctrain::models::cuda {

/// Divides by multiplying (Granlund and Montgomery), since a GPU has no instruction for integer division.
/// It is exact for every positive divisor and every numerator that is not negative.
class Divisor {
 public:
  explicit Divisor(int64_t value)
      : value_(value), shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(value - 1)))) {
    const __uint128_t excess = (uint64_t{1} << shift_) - value;
    multiplier_ = static_cast<uint64_t>((excess << 64) / value) + 1;
  }

  HPCTRAIN_HOST_DEVICE int64_t value() const { return value_; }

  /// Leaves the quotient in `number` and returns the remainder.
  HPCTRAIN_HOST_DEVICE int64_t divide(int64_t& number) const {
    const auto numerator = static_cast<uint64_t>(number);
    const auto high = static_cast<uint64_t>((static_cast<__uint128_t>(numerator) * multiplier_) >> 64);
    number = static_cast<int64_t>((high + numerator) >> shift_);
    return static_cast<int64_t>(numerator) - number * value_;
  }

 private:
  int64_t value_;
  int shift_;
  uint64_t multiplier_;
};

struct Coordinates {
  int64_t sample, d, h, w, channel;
};

/// Turns an index into a dense [sample][D][H][W][C] array back into coordinates.
struct Layout {
  Layout(const Extent& extent, int64_t channel_count)
      : d(extent.d), h(extent.h), w(extent.w), channels(channel_count) {}

  HPCTRAIN_HOST_DEVICE Coordinates locate(int64_t index) const {
    Coordinates at{};
    at.channel = channels.divide(index);
    at.w = w.divide(index);
    at.h = h.divide(index);
    at.d = d.divide(index);
    at.sample = index;
    return at;
  }

  Divisor d, h, w, channels;
};

/// The index of a position's first channel.
HPCTRAIN_HOST_DEVICE int64_t index_of(const Shape& shape, int64_t sample, int64_t d, int64_t h, int64_t w) {
  return (((sample * shape.extent.d + d) * shape.extent.h + h) * shape.extent.w + w) * shape.channels;
}

}  // namespace hpctrain::models::cuda
