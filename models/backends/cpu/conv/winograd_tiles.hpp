#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/backends/cpu/conv/winograd_transforms.hpp"
#include "models/backends/cpu/conv/work_partition.hpp"
#include "models/backends/cpu/device/vectors.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ir/geometry.hpp"

// These apply Winograd's input, filter and output transforms to whole tensors. T is float or BFloat16.

namespace hpctrain::models::cpu::winograd {

/// A panel is the channels that one GEMM takes as its columns. The last may be only partly in use.
inline int64_t panel_width() { return 2 * vector_lanes(); }

/// Returns the depth of a transformed tile: 4 for a 3-D filter, and 1 for a 2-D one.
inline int planes_of(const ConvGeometry& conv) { return conv.window.kernel.d > 1 ? 4 : 1; }

/// A filter of more than three taps along an axis is the sum of parts (Huang and others, 2020). Part p starts at tap
/// 2p, so it meets the input's tile that lies p further on. All but the last part have only two taps, and so three
/// components: five taps take 7 multiplications for two outputs, instead of 10.
class FilterParts {
 public:
  explicit FilterParts(const Extent& kernel)
      : counts{std::max<int64_t>(1, kernel.d / 2), kernel.h / 2, kernel.w / 2}, kernel_(kernel) {}

  int64_t size() const { return counts.volume(); }
  Extent place(int64_t part) const { return {part / counts.w / counts.h, part / counts.w % counts.h, part % counts.w}; }

  /// Returns which of the filter's taps is this one of a part's, if it has it.
  std::optional<int64_t> tap(int64_t part, const Extent& own) const {
    const Extent at = place(part);
    int64_t index = 0;
    for (int axis = 0; axis < 3; ++axis) {
      if (own[axis] == 2 && at[axis] < counts[axis] - 1) return std::nullopt;
      index = index * kernel_[axis] + 2 * at[axis] + own[axis];
    }
    return index;
  }
  /// The fourth component along an axis is the third tap alone.
  bool has_component(int64_t part, int component) const {
    return tap(part, {component / components == 3 ? 2 : 0, component / 4 % 4 == 3 ? 2 : 0, component % 4 == 3 ? 2 : 0})
        .has_value();
  }

  Extent counts;

 private:
  Extent kernel_;
};

/// The layout of transformed tiles or filters: float[planes * components][panels][rows][panel_width()]. A row is a
/// tile, or for filters a channel that the GEMM reduces over.
class TransformedLayout {
 public:
  TransformedLayout(int planes, int64_t rows, int64_t channels)
      : planes_(planes),
        rows_(rows),
        channels_(channels),
        panels_(ceil_div(channels, width_)),
        component_pitch_(rows * panels_ * width_ + skew) {}

  int planes() const { return planes_; }
  int64_t panels() const { return panels_; }
  /// Whether one vector holds all of the panel's channels.
  bool is_narrow(int64_t panel) const { return channels_ - panel * width_ <= width_ / 2; }
  int64_t component_pitch() const { return component_pitch_; }
  size_t bytes() const { return aligned_size(planes_ * components * component_pitch_ * sizeof(float)); }
  int64_t offset(int64_t component, int64_t panel, int64_t row = 0) const {
    return component * component_pitch_ + (panel * rows_ + row) * width_;
  }

  /// These offsets are within one component, for a ComponentGemm.
  std::vector<int64_t> row_offsets() const;
  std::vector<int64_t> channel_offsets() const;

 private:
  /// This padding keeps a tile's components out of each other's cache sets.
  static constexpr int64_t skew = 48;

  int planes_;
  int64_t width_ = panel_width();
  int64_t rows_, channels_, panels_, component_pitch_;
};

/// A tensor under a grid of tiles, which are counted through the pass. They are 2 apart along each axis that is
/// transformed.
struct TiledImage {
  Shape shape;
  Extent tiles;            ///< of one sample
  bool is_deep = false;    ///< whether D is transformed too
  Extent margin{0, 0, 0};  ///< from the first tile's corner to the image's; outside the image lie zeros
};

/// These transform some panels of some tiles, with a row for each tile. `transform_input` gives one plane. `size` is 4
/// for patches of the input (B^T d B), and 2 for tiles of the output's gradient (A dy A^T). `transform_output` computes
/// A^T m A.
template <int size, typename T>
void transform_input(const TiledImage& image, const T* values, Range tiles, int plane, Range panels,
                     const TransformedLayout& layout, float* transformed);
template <typename T>
void transform_output(const TransformedLayout& layout, const float* transformed, Range tiles, Range panels,
                      const TiledImage& image, T* values);

/// Computes G g G^T, with a row for each input channel of each part. If `reversed` it does so for the flipped filters
/// of backward-data, with a row for each output channel.
template <typename T>
void transform_filters(const ConvGeometry& conv, const T* weights, bool reversed, const TransformedLayout& layout,
                       float* transformed);
/// Adds G^T m G to `dweights`. The transformed gradient m has a row for each output channel of each part.
void add_filter_gradients(const TransformedLayout& layout, const float* transformed, const ConvGeometry& conv,
                          float* dweights);

}  // namespace hpctrain::models::cpu::winograd
