#include "models/backends/cpu/conv/padded_input.hpp"

namespace hpctrain::models::cpu {

PaddedInput::PaddedInput(const ConvGeometry& conv) : conv_(conv), samples_apart_(conv.input.channels) {
  const SlidingWindow& window = conv.window;
  for (const int axis : {2, 1, 0}) {
    extent_[axis] = window.padding_before[axis] + conv.input.extent[axis] + window.padding_after[axis];
    pitch_[axis] = samples_apart_;
    samples_apart_ *= extent_[axis];
  }
  for (int64_t tap = 0; tap < window.kernel.volume(); ++tap) {
    const int64_t row = tap / window.kernel.w;
    const int64_t offset = row / window.kernel.h * window.dilation.d * pitch_.d +
                           row % window.kernel.h * window.dilation.h * pitch_.h +
                           tap % window.kernel.w * window.dilation.w * pitch_.w;
    for (int64_t c = 0; c < conv.input.channels; ++c) tap_offsets_.push_back(offset + c);
  }
}

void PaddedInput::find_positions(int64_t first, std::span<int64_t> offsets) const {
  const Extent& output = conv_.output.extent;
  const Extent& stride = conv_.window.stride;
  const int64_t step = stride.w * pitch_.w;
  int64_t w = first % output.w;
  auto next = offsets.begin();
  for (int64_t row = first / output.w; next != offsets.end(); ++row, w = 0) {
    const int64_t plane = row / output.h;
    const int64_t start = plane / output.d * samples_apart_ + plane % output.d * stride.d * pitch_.d +
                          row % output.h * stride.h * pitch_.h;
    const int64_t end = std::min<int64_t>(output.w, w + (offsets.end() - next));
    for (; w < end; ++w) *next++ = start + w * step;
  }
}

}  // namespace hpctrain::models::cpu
