#pragma once

#include <fmt/core.h>

#include "core/text.hpp"
#include "models/ops/gemm.hpp"
#include "models/ops/pad.hpp"
#include "models/ops/sliding_window.hpp"

namespace hpctrain::models::ops {

inline SlidingWindow read_conv_window(LayerSpec& layer, int rank) {
  return {.kernel = layer.sizes("kernel", rank, {3, 3, 3}, 1),
          .stride = layer.sizes("stride", rank, {}, 1),
          .dilation = layer.sizes("dilation", rank, {}, 1)};
}

inline void pad_to_same_size(SlidingWindow& window) {
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t total = (window.kernel[axis] - 1) * window.dilation[axis];
    window.padding_before[axis] = total / 2;
    window.padding_after[axis] = total - total / 2;
  }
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
  return add_gemm_layer(layer, op, layer.input(), shape);
}

struct Conv {
  static constexpr const char* name = "conv";

  static Value define(LayerSpec& layer) {
    Shape input = layer.spatial_input_shape();
    const int64_t channels = layer.count("output channels");
    SlidingWindow window = read_conv_window(layer, input.rank);
    read_padding(layer, input.rank, window);
    input = pad_beforehand(layer, input, window);
    const int64_t groups = read_conv_groups(layer, input, channels);
    const Shape output = slide(input, window, channels);
    return add_conv_layer(layer, ConvOp(name, {input, output, window, groups}, input, output, false));
  }

 private:
  static void read_padding(LayerSpec& layer, int rank, SlidingWindow& window) {
    if (lower_case(layer.option("padding").value_or("")) != "same") {
      const Borders padding = layer.borders("padding", rank);
      window.padding_before = padding.before;
      window.padding_after = padding.after;
      return;
    }
    if (window.stride != Extent{}) throw TypeError("has padding=same with a stride", "Give the padding as a number.");
    pad_to_same_size(window);
  }

  /// The libraries pad only with zeros, so any other padding moves from `window` to a node before the convolution.
  static Shape pad_beforehand(LayerSpec& layer, const Shape& input, SlidingWindow& window) {
    const auto chosen = layer.words_by_axis("padding_mode", input.rank, {"zeros", "circular", "reflect"});
    std::array<PaddingMode, 3> modes{};
    Borders amounts;
    for (int axis = 0; axis < 3; ++axis) {
      const PaddingMode mode = modes.at(axis) = static_cast<PaddingMode>(chosen.at(axis));
      if (mode == PaddingMode::zeros) continue;
      std::swap(amounts.before[axis], window.padding_before[axis]);
      std::swap(amounts.after[axis], window.padding_after[axis]);
      const int64_t most = input.extent[axis] - (mode == PaddingMode::reflect ? 1 : 0);
      if (std::max(amounts.before[axis], amounts.after[axis]) <= most) continue;
      throw TypeError(fmt::format("would wrap or reflect its input of {} more than once", to_string(input)),
                      fmt::format("Pad {} by at most {}.", "DHW"[axis], most));
    }
    const PadOp pad(input, amounts, modes);
    if (pad.padding.padded != input) layer.inputs = {layer.graph().add(pad, layer.inputs)};
    return pad.padding.padded;
  }
};

}  // namespace hpctrain::models::ops
