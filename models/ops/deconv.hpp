#pragma once

#include <algorithm>

#include "models/ops/conv.hpp"

namespace hpctrain::models::ops {

/// PyTorch's ConvTranspose. It is the transpose of the convolution that would turn its output into its input.
struct Deconv {
  static constexpr const char* name = "deconv";

  static Value define(LayerSpec& layer) {
    const Shape input = layer.spatial_input_shape();
    const int64_t channels = layer.count("output channels");
    SlidingWindow window = read_conv_window(layer, input.rank);
    window.padding_before = window.padding_after = layer.sizes("padding", input.rank, {0, 0, 0}, 0);
    const Extent extra = layer.sizes("output_padding", input.rank, {0, 0, 0}, 0);
    return add_conv_layer(layer, op(input, channels, window, extra, read_conv_groups(layer, input, channels)));
  }

  static ConvOp op(const Shape& input, int64_t channels, SlidingWindow window, const Extent& extra, int64_t groups) {
    Shape output{channels, {}, input.rank};
    for (int axis = 0; axis < 3; ++axis)
      output.extent[axis] = output_length(input.extent[axis], extra[axis], axis, window);
    if (std::min({output.extent.d, output.extent.h, output.extent.w}) < 1) {
      throw TypeError(fmt::format("would turn its input of {} into {}", to_string(input), to_string(output)),
                      "Use less padding: a deconv takes it off its output.");
    }
    return {name, {output, input, window, groups}, input, output, true};
  }

 private:
  /// The output padding, `extra`, gives back some of the padding, or else adds positions that no window reaches.
  static int64_t output_length(int64_t input, int64_t extra, int axis, SlidingWindow& window) {
    const int64_t stride = window.stride[axis];
    if (extra >= stride) {
      window.padding_after[axis] -= extra - stride + 1;
      if (extra >= window.dilation[axis]) {
        throw TypeError(
            fmt::format("has output_padding={} with stride={} and dilation={}", extra, stride, window.dilation[axis]),
            "Make the output padding less than the stride.");
      }
      if (window.padding_after[axis] < 0) {
        throw TypeError(
            fmt::format("has output_padding={} with stride={} and padding={}", extra, stride,
                        window.padding_before[axis]),
            "Make the output padding less than the stride plus the padding. Unlike PyTorch, hpctrain needs that under "
            "any dilation.");
      }
    }
    const double span = static_cast<double>(window.kernel[axis] - 1) * window.dilation[axis] + 1;
    const double size = static_cast<double>(input - 1) * stride + span - 2.0 * window.padding_before[axis] + extra;
    refuse_huge(size, "values along an axis");
    return static_cast<int64_t>(size);
  }
};

}  // namespace hpctrain::models::ops
