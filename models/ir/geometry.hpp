#pragma once

#include <cstdint>

#include "core/shape.hpp"

namespace hpctrain::models {

/// A window that slides over an input. Axes that the data lacks keep these defaults.
struct SlidingWindow {
  Extent kernel;
  Extent stride;
  Extent dilation;
  Extent padding_before{0, 0, 0};
  Extent padding_after{0, 0, 0};  ///< may differ from before, by `padding=same` or a deconv's output padding
};

/// Its weights are [output channels][kernel D][H][W][input channels / groups].
struct ConvGeometry {
  Shape input;
  Shape output;
  SlidingWindow window;
  int64_t groups = 1;

  int64_t weight_count() const { return output.channels * window.kernel.volume() * (input.channels / groups); }
  int64_t input_elements() const { return input.elements(); }
  int64_t output_elements() const { return output.elements(); }
  /// For one sample, with a multiply-add as two.
  double flops() const { return 2.0 * weight_count() * output.positions(); }
};

/// Its weights are [outputs][inputs], and apply to each of a sample's rows.
struct LinearGeometry {
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t rows = 1;

  int64_t weight_count() const { return inputs * outputs; }
  int64_t input_elements() const { return rows * inputs; }
  int64_t output_elements() const { return rows * outputs; }
  double flops() const { return 2.0 * rows * weight_count(); }
};

/// The window has no dilation, at most `max_pool_volume` elements, and always covers part of the input.
struct PoolGeometry {
  Shape input;
  Shape output;
  SlidingWindow window;
};

/// A position in a pooling window, counted in D,H,W order over the whole window, padding included.
using PoolChoice = uint16_t;
inline constexpr int64_t max_pool_volume = 65536;

}  // namespace hpctrain::models
