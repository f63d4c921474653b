#pragma once

#include <span>
#include <vector>

#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ir/geometry.hpp"

namespace hpctrain::models::cpu {

/// A copy of a convolution's input as floats, with its padding written out. The input for a weight at an output
/// position then lies at tap offset + position offset, with no bounds to check.
class PaddedInput {
 public:
  explicit PaddedInput(const ConvGeometry& conv);

  size_t bytes(int64_t samples) const { return aligned_size(samples * samples_apart_ * sizeof(float)); }

  template <typename T>
  void fill(const T* x, int64_t samples, float* padded) const {
    fill_rows(samples, padded, [&](int64_t sample, int64_t first, float* to, int64_t count) {
      convert(x + sample * conv_.input.elements() + first, to, count);
    });
  }
  /// `copy(sample, first, to, count)` must copy a range of a sample's elements.
  template <typename Copy>
  void fill_rows(int64_t samples, float* padded, const Copy& copy) const;

  /// There is one offset for each weight of an output channel, in their order.
  const std::vector<int64_t>& tap_offsets() const { return tap_offsets_; }
  /// Writes the offsets of consecutive output positions, counted through the pass.
  void find_positions(int64_t first, std::span<int64_t> offsets) const;

 private:
  ConvGeometry conv_;
  Extent extent_, pitch_;
  int64_t samples_apart_;
  std::vector<int64_t> tap_offsets_;
};

template <typename Copy>
void PaddedInput::fill_rows(int64_t samples, float* padded, const Copy& copy) const {
  const Extent& input = conv_.input.extent;
  const Extent& before = conv_.window.padding_before;
  const int64_t margin = before.w * pitch_.w;
  const int64_t count = input.w * pitch_.w;
  for_each_block(samples * extent_.d * extent_.h, items_in_task(pitch_.h), [&](int64_t begin, int64_t end) {
    std::fill(padded + begin * pitch_.h, padded + end * pitch_.h, 0.0F);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t plane = row / extent_.h;
      const int64_t d = plane % extent_.d - before.d;
      const int64_t h = row % extent_.h - before.h;
      if (d < 0 || d >= input.d || h < 0 || h >= input.h) continue;
      copy(plane / extent_.d, (d * input.h + h) * count, padded + row * pitch_.h + margin, count);
    }
  });
}

}  // namespace hpctrain::models::cpu
