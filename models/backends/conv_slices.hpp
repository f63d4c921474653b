#pragma once

#include <algorithm>
#include <vector>

#include "models/ir/geometry.hpp"

// The fast kernels of cuDNN and oneDNN index with 32 bits, so both back ends cut large convolutions into smaller ones.

namespace hpctrain::models {

/// A slice is a convolution of its own, with the same weights, from one range of the input to one range of the output.
struct ConvSlice {
  ConvGeometry geometry;
  int64_t samples = 0;
  int64_t input_offset = 0, output_offset = 0;
};

/// The tensor that the slices cover exactly once. They may overlap on the other, which must then be only read.
enum class SliceBy { output, input };

/// Returns the effective kernel size: dilation * (kernel - 1) + 1.
inline int64_t reach(const SlidingWindow& window, int axis) {
  return window.dilation[axis] * (window.kernel[axis] - 1) + 1;
}

namespace detail {

/// Returns the shape of a library's padded copy, with the padding written out and the channels rounded up to a vector.
inline Shape padded_shape(Shape shape, const SlidingWindow& window = {}) {
  shape.channels = round_up(shape.channels, 8);
  for (int axis = 0; axis < 3; ++axis) shape.extent[axis] += window.padding_before[axis] + window.padding_after[axis];
  return shape;
}

/// Returns the slice that computes the outputs from `first` up to `last` along `axis`.
inline ConvSlice slice_of_rows(const ConvGeometry& conv, int axis, int64_t first, int64_t last, SliceBy side) {
  const int64_t inputs = conv.input.extent[axis];
  const int64_t outputs = conv.output.extent[axis];
  const int64_t stride = conv.window.stride[axis];
  const int64_t kernel_extent = reach(conv.window, axis);
  const auto start_of = [&](int64_t window) { return window * stride - conv.window.padding_before[axis]; };

  const int64_t begin = std::max<int64_t>(0, start_of(first));
  int64_t end = inputs;
  int64_t padded_end = inputs + conv.window.padding_after[axis];
  if (last < outputs) {
    padded_end = start_of(last) + std::max<int64_t>(0, kernel_extent - stride);
    end = side == SliceBy::input ? start_of(last) : std::min(inputs, padded_end);
  }
  if (side == SliceBy::input) first = std::max<int64_t>(0, first - (kernel_extent - 1) / stride);

  ConvSlice slice{conv, 1, begin * (conv.input.elements() / inputs), first * (conv.output.elements() / outputs)};
  slice.geometry.input.extent[axis] = end - begin;
  slice.geometry.output.extent[axis] = last - first;
  slice.geometry.window.padding_before[axis] = begin - start_of(first);
  slice.geometry.window.padding_after[axis] = padded_end - end;
  return slice;
}

/// Cuts one sample along its first axis that is longer than one.
inline std::vector<ConvSlice> slice_sample(const ConvGeometry& conv, SliceBy side, int64_t limit) {
  int axis = 0;
  while (axis < 2 && conv.input.extent[axis] == 1 && conv.output.extent[axis] == 1) ++axis;
  const auto rows_within_limit = [&](const Shape& shape) { return limit / (shape.elements() / shape.extent[axis]); };
  const int64_t stride = conv.window.stride[axis];
  const int64_t kernel_extent = reach(conv.window, axis);
  const int64_t rows = std::max<int64_t>(
      1, std::min((rows_within_limit(padded_shape(conv.input, conv.window)) - 2 * kernel_extent) / stride,
                  rows_within_limit(padded_shape(conv.output)) - (kernel_extent - 1) / stride));
  std::vector<ConvSlice> slices;
  int64_t first = 0;
  for (int64_t cut = rows; cut < conv.output.extent[axis]; cut += rows) {
    const int64_t start = cut * stride - conv.window.padding_before[axis];
    if (start <= 0 || start >= conv.input.extent[axis]) continue;  // A slice needs some input.
    slices.push_back(slice_of_rows(conv, axis, first, cut, side));
    first = cut;
  }
  slices.push_back(slice_of_rows(conv, axis, first, conv.output.extent[axis], side));
  return slices;
}

}  // namespace detail

/// Cuts a pass into slices of at most `limit` elements on either side: between samples, or else between rows. A slice
/// is larger only where a few rows already are.
inline std::vector<ConvSlice> slice_pass(const ConvGeometry& conv, int64_t samples, SliceBy side, int64_t limit) {
  const int64_t most = limit / std::max(detail::padded_shape(conv.input, conv.window).elements(),
                                        detail::padded_shape(conv.output).elements());
  // Slices that start at multiples of 16 samples are well aligned whatever the shapes.
  const int64_t slice_samples = std::max<int64_t>(1, samples <= most || most < 16 ? most : most / 16 * 16);
  const std::vector<ConvSlice> parts =
      most > 0 ? std::vector{ConvSlice{conv}} : detail::slice_sample(conv, side, limit);
  std::vector<ConvSlice> slices;
  for (int64_t first = 0; first < samples; first += slice_samples) {
    for (const ConvSlice& part : parts) {
      slices.push_back({part.geometry, std::min(slice_samples, samples - first),
                        first * conv.input.elements() + part.input_offset,
                        first * conv.output.elements() + part.output_offset});
    }
  }
  return slices;
}

}  // namespace hpctrain::models
