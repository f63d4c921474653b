#pragma once

#include <fmt/core.h>

#include "core/text.hpp"
#include "models/ops/gemm.hpp"
#include "models/ops/sliding_window.hpp"

namespace hpctrain::models::ops {

inline SlidingWindow read_conv_window(LayerSpec& layer, int rank) {
  return {.kernel = layer.sizes("kernel", rank, {3, 3, 3}, 1),
          .stride = layer.sizes("stride", rank, {}, 1),
          .dilation = layer.sizes("dilation", rank, {}, 1)};
}

inline int64_t read_conv_groups(LayerSpec& layer, const Shape& input, int64_t channels) {
  const int64_t groups = layer.integer("groups", 1);
  if (input.channels % groups == 0 && channels % groups == 0) return groups;
  throw TypeError(fmt::format("has groups={}, with {} channels in and {} out; its input is {}", groups, input.channels,
                              channels, to_string(input)),
                  "The groups must divide both.");
}

inline Value add_conv_layer(LayerSpec& layer, const ConvOp& op) {
  const auto& [input, output, window, groups] = op.geometry;
  std::vector<int64_t> shape{output.channels, input.channels / groups};
  for (const int64_t size : spatial_sizes(window.kernel, input.rank)) shape.push_back(size);
  return add_gemm_layer(layer, op, shape, {});
}

struct Conv {
  static constexpr const char* name = "conv";

  static Value define(LayerSpec& layer) {
    const Shape input = layer.spatial_input_shape();
    const int64_t channels = layer.count("output channels");
    SlidingWindow window = read_conv_window(layer, input.rank);
    read_padding(layer, input.rank, window);
    const int64_t groups = read_conv_groups(layer, input, channels);
    const Shape output = slide(input, window, channels);
    return add_conv_layer(layer, ConvOp(name, {input, output, window, groups}, input, output, false));
  }

 private:
  static void read_padding(LayerSpec& layer, int rank, SlidingWindow& window) {
    if (lower_case(layer.option("padding").value_or("")) != "same") {
      window.padding_before = window.padding_after = layer.sizes("padding", rank, {0, 0, 0}, 0);
      return;
    }
    if (window.stride != Extent{}) throw TypeError("has padding=same with a stride", "Give the padding as a number.");
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t total = (window.kernel[axis] - 1) * window.dilation[axis];
      window.padding_before[axis] = total / 2;
      window.padding_after[axis] = total - total / 2;
    }
  }
};

}  // namespace hpctrain::models::ops
