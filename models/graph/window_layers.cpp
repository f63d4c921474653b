#include "models/graph/window_layers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace hpctrain::models {
namespace {

double volume_without_overflow(const Extent& extent) { return static_cast<double>(extent.d) * extent.h * extent.w; }

Shape slide(const LayerWords& words, const Shape& input, const SlidingWindow& window, int64_t channels) {
  Shape output{channels, {}, input.rank};
  Shape span = input;
  bool fits = true;
  for (int axis = 0; axis < 3; ++axis) {
    span.extent[axis] = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
    const int64_t room = input.extent[axis] + window.padding_before[axis] + window.padding_after[axis];
    fits = fits && span.extent[axis] <= room;
    output.extent[axis] = (room - span.extent[axis]) / window.stride[axis] + 1;
  }
  if (!fits) {
    throw words.fault(
        fmt::format("has a window of {}, which does not fit its input of {}", to_string(span), to_string(input)),
        "Use a smaller kernel, more padding, or fewer strides and pools before it.");
  }
  refuse_huge(words, channels * volume_without_overflow(output.extent), "values a sample");
  return output;
}

void read_conv_padding(LayerWords& words, int rank, SlidingWindow& window) {
  if (lower_case(words.option("padding").value_or("")) != "same") {
    window.padding_before = window.padding_after = words.sizes("padding", rank, {0, 0, 0}, 0);
    return;
  }
  if (window.stride != Extent{}) throw words.fault("has padding=same with a stride", "Give the padding as a number.");
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t total = (window.kernel[axis] - 1) * window.dilation[axis];
    window.padding_before[axis] = total / 2;
    window.padding_after[axis] = total - total / 2;
  }
}

SlidingWindow read_conv_window(LayerWords& words, int rank) {
  return {.kernel = words.sizes("kernel", rank, {3, 3, 3}, 1),
          .stride = words.sizes("stride", rank, {}, 1),
          .dilation = words.sizes("dilation", rank, {}, 1)};
}

int64_t read_groups(LayerWords& words, const Shape& input, int64_t channels, const SlidingWindow& window) {
  const int64_t groups = words.integer("groups", 1);
  if (input.channels % groups != 0 || channels % groups != 0) {
    throw words.fault(fmt::format("has groups={}, with {} channels in and {} out; its input is {}", groups,
                                  input.channels, channels, to_string(input)),
                      "The groups must divide both.");
  }
  refuse_huge(words, volume_without_overflow(window.kernel) * channels * input.channels / groups, "weights");
  return groups;
}

void refuse_huge_window(const LayerWords& words, const SlidingWindow& window) {
  if (volume_without_overflow(window.kernel) <= max_pool_volume) return;
  throw words.fault(fmt::format("has a window of more than {} values", max_pool_volume), "Do it in two layers.");
}

PoolGeometry read_pool(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  SlidingWindow window{.kernel = words.sizes("kernel", input.rank, {2, 2, 2}, 1)};
  window.stride = words.sizes("stride", input.rank, window.kernel, 1);
  window.padding_before = window.padding_after = words.sizes("padding", input.rank, {0, 0, 0}, 0);
  for (int axis = 0; axis < 3; ++axis) {
    if (2 * window.padding_before[axis] <= window.kernel[axis]) continue;
    throw words.fault("pads by more than half its kernel", "Use less padding, so that every window sees some input.");
  }
  refuse_huge_window(words, window);
  return {input, slide(words, input, window, input.channels), window};
}

// The output padding gives back some of the padding, or else adds positions that no window reaches.
int64_t unslide_axis(const LayerWords& words, int64_t input, int64_t extra, int axis, SlidingWindow& window) {
  const int64_t stride = window.stride[axis];
  if (extra >= stride) {
    window.padding_after[axis] -= extra - stride + 1;
    if (extra >= window.dilation[axis]) {
      throw words.fault(
          fmt::format("has output_padding={} with stride={} and dilation={}", extra, stride, window.dilation[axis]),
          "Make the output padding less than the stride.");
    }
    if (window.padding_after[axis] < 0) {
      throw words.fault(
          fmt::format("has output_padding={} with stride={} and padding={}", extra, stride,
                      window.padding_before[axis]),
          "Make the output padding less than the stride plus the padding. Unlike PyTorch, hpctrain needs that under "
          "any dilation.");
    }
  }
  const double span = static_cast<double>(window.kernel[axis] - 1) * window.dilation[axis] + 1;
  const double size = static_cast<double>(input - 1) * stride + span - 2.0 * window.padding_before[axis] + extra;
  refuse_huge(words, size, "values along an axis");
  return static_cast<int64_t>(size);
}

}  // namespace

Definition define_conv(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  const int64_t channels = words.count("output channels");
  SlidingWindow window = read_conv_window(words, input.rank);
  read_conv_padding(words, input.rank, window);
  const int64_t groups = read_groups(words, input, channels, window);
  const Shape output = slide(words, input, window, channels);
  return {layer::Conv{{input, output, window, groups}, words.flag("bias", true)}, output};
}

Definition define_deconv(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  Shape output{words.count("output channels"), {}, input.rank};
  SlidingWindow window = read_conv_window(words, input.rank);
  window.padding_before = window.padding_after = words.sizes("padding", input.rank, {0, 0, 0}, 0);
  const Extent extra = words.sizes("output_padding", input.rank, {0, 0, 0}, 0);
  const int64_t groups = read_groups(words, input, output.channels, window);
  for (int axis = 0; axis < 3; ++axis) {
    output.extent[axis] = unslide_axis(words, input.extent[axis], extra[axis], axis, window);
  }
  if (std::min({output.extent.d, output.extent.h, output.extent.w}) < 1) {
    throw words.fault(fmt::format("would turn its input of {} into {}", to_string(input), to_string(output)),
                      "Use less padding: a deconv takes it off its output.");
  }
  refuse_huge(words, output.channels * volume_without_overflow(output.extent), "values a sample");
  return {layer::Deconv{{output, input, window, groups}, words.flag("bias", true)}, output};
}

Definition define_max_pool(LayerWords& words, const Shapes& inputs) {
  const PoolGeometry geometry = read_pool(words, inputs);
  return {layer::MaxPool{geometry}, geometry.output};
}

Definition define_avg_pool(LayerWords& words, const Shapes& inputs) {
  const PoolGeometry geometry = read_pool(words, inputs);
  return {layer::AvgPool{geometry}, geometry.output};
}

Definition define_upsample(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  const Extent factors = words.size_number("factor", input.rank);
  const SlidingWindow window{.kernel = factors, .stride = factors};
  refuse_huge_window(words, window);
  Shape output = input;
  for (int axis = 0; axis < 3; ++axis) output.extent[axis] *= factors[axis];
  refuse_huge(words, output.channels * volume_without_overflow(output.extent), "values a sample");
  return {layer::Upsample{{output, input, window}}, output};
}

}  // namespace hpctrain::models
