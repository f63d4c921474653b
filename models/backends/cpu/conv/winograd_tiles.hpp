#pragma once

#include <cstdint>
#include <vector>

#include "models/backends/cpu/conv/winograd_transforms.hpp"
#include "models/backends/cpu/conv/work_partition.hpp"
#include "models/backends/cpu/device/vectors.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ir/geometry.hpp"

// Moves tensors to and from their Winograd transforms. T is float or BFloat16.

namespace hpctrain::models::cpu::winograd {

/// The channels that are multiplied together. They divide the channels of both input and output.
inline int64_t panel_width() { return 2 * vector_lanes(); }

/// The planes of a Winograd transform.
inline int planes_of(const ConvGeometry& conv) { return conv.window.kernel.d == 3 ? 4 : 1; }

/// float[planes * frequencies][panels][rows][panel_width()]. A row is a tile, or for kernels a channel that is summed
/// over.
class TransformedLayout {
 public:
  TransformedLayout(int planes, int64_t rows, int64_t channels)
      : planes_(planes), rows_(rows), panels_(channels / width_), frequency_pitch_(rows * channels + skew) {}

  int planes() const { return planes_; }
  int64_t panels() const { return panels_; }
  int64_t frequency_pitch() const { return frequency_pitch_; }
  size_t bytes() const { return aligned_size(planes_ * frequencies * frequency_pitch_ * sizeof(float)); }
  int64_t offset(int64_t frequency, int64_t panel, int64_t row = 0) const {
    return frequency * frequency_pitch_ + (panel * rows_ + row) * width_;
  }

  /// Within a frequency, for a GatheredGemm.
  std::vector<int64_t> row_offsets() const;
  std::vector<int64_t> channel_offsets() const;

 private:
  /// Keeps a tile's values out of each other's cache sets.
  static constexpr int64_t skew = 48;

  int planes_;
  int64_t width_ = panel_width();
  int64_t rows_, panels_, frequency_pitch_;
};

/// A tensor under a grid of tiles, which are counted through the pass. They are 2 apart along each axis that is
/// transformed.
struct TiledImage {
  Shape shape;
  Extent tiles;            ///< of one sample
  Extent margin{0, 0, 0};  ///< from the first tile's corner to the image's; outside the image lie zeros
};

/// Each turns some panels of some tiles to or from as many rows of Winograd transforms. `size` is 4 for patches of the
/// input, and 2 for tiles of the output's gradient.
template <int size, typename T>
void transform_input(const TiledImage& image, const T* values, Range tiles, Range panels,
                     const TransformedLayout& layout, float* transformed);
template <typename T>
void transform_output(const TransformedLayout& layout, const float* transformed, Range tiles, Range panels,
                      const TiledImage& image, T* values);

/// The Winograd transforms have a row for each input channel. If `reversed` they are instead those of the convolution
/// that takes the output's gradient to the input's, with a row for each output channel.
template <typename T>
void transform_filters(const ConvGeometry& conv, const T* weights, bool reversed, const TransformedLayout& layout,
                       float* transformed);
/// These Winograd transforms have a row for each output channel.
void add_kernel_gradients(const TransformedLayout& layout, const float* transformed, const ConvGeometry& conv,
                          float* dweights);

}  // namespace hpctrain::models::cpu::winograd
