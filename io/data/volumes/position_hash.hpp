#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "io/data/volumes/geometry.hpp"

// Checkpoints hold these hashes and patches follow from them, so they must never change.

namespace hpctrain::data {

/// SplitMix64's output function, which is a bijection.
inline uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

/// Adds up a hash of each value with its place, so the sum over a sample does not depend on how that was cut up.
/// `values` are one channel of `roi`, in a sample of that `extent`.
template <typename Real, typename T>
uint64_t hash_positions(const T* values, const Extent& strides, const Roi& roi, const Extent& extent, int64_t channel) {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
  uint64_t sum = 0;
  for_each_line(roi, [&](int64_t d, int64_t h) {
    const T* line = values + (d - roi.corner.d) * strides.d + (h - roi.corner.h) * strides.h;
    const uint64_t first = channel * extent.volume() + whole_roi(extent).index_of(d, h, roi.corner.w);
    for (int64_t w = 0; w < roi.size.w; ++w) {
      // Adding 0 turns -0 into 0.
      const double value = static_cast<double>(static_cast<Real>(line[w * strides.w])) + 0.0;
      sum += mix_bits((std::isnan(value) ? ~uint64_t{0} : std::bit_cast<uint64_t>(value)) ^
                      mix_bits((first + w + 1) * golden_ratio));
    }
  });
  return sum;
}

}  // namespace hpctrain::data
