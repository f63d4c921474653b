#include "models/ops/sliding_window.hpp"

#include <fmt/core.h>

namespace hpctrain::models::ops {

Shape slide(const Shape& input, const SlidingWindow& window, int64_t channels) {
  Shape output{channels, {}, input.rank};
  Shape span = input;
  bool fits = true;
  for (int axis = 0; axis < 3; ++axis) {
    span.extent[axis] = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
    const int64_t room = input.extent[axis] + window.padding_before[axis] + window.padding_after[axis];
    fits = fits && span.extent[axis] <= room;
    output.extent[axis] = (room - span.extent[axis]) / window.stride[axis] + 1;
  }
  if (fits) return output;
  throw TypeError(
      fmt::format("has a window of {}, which does not fit its input of {}", to_string(span), to_string(input)),
      "Use a smaller kernel, more padding, or fewer strides and pools before it.");
}

void refuse_huge_pool(const SlidingWindow& window) {
  if (static_cast<double>(window.kernel.d) * window.kernel.h * window.kernel.w <= max_pool_volume) return;
  throw TypeError(fmt::format("has a window of more than {} values", max_pool_volume), "Do it in two layers.");
}

PoolGeometry read_pool(LayerSpec& layer) {
  const Shape input = layer.spatial_input_shape();
  SlidingWindow window{.kernel = layer.sizes("kernel", input.rank, {2, 2, 2}, 1)};
  window.stride = layer.sizes("stride", input.rank, window.kernel, 1);
  window.padding_before = window.padding_after = layer.sizes("padding", input.rank, {0, 0, 0}, 0);
  for (int axis = 0; axis < 3; ++axis) {
    if (2 * window.padding_before[axis] <= window.kernel[axis]) continue;
    throw TypeError("pads by more than half its kernel", "Use less padding, so that every window sees some input.");
  }
  refuse_huge_pool(window);
  return {input, slide(input, window, input.channels), window};
}

Type map_samples(const Type& input, const Shape& from, const Shape& to) {
  if (sample_shape(input) == from) return batch_of(to);
  throw TypeError(fmt::format("reads {}, but was made for {}", to_string(sample_shape(input)), to_string(from)), "");
}

}  // namespace hpctrain::models::ops
