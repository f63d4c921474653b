#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/element_type.hpp"
#include "core/shape.hpp"

namespace hpctrain {

/// How an input sample lies in memory as the loader delivers it: in its stored type and axis order. The value at kept
/// channel c and position (d, h, w) is element `channel_offsets[c] + d * strides.d + h * strides.h + w * strides.w`.
struct InputFormat {
  ElementType type = ElementType::float32;
  Shape shape;  ///< as the model sees it, so of the kept channels
  int64_t stored_elements = 0;
  Extent strides;
  std::vector<int64_t> channel_offsets;
  bool is_normalised = false;  ///< whether the loader has applied the InputTransform already

  size_t sample_bytes() const { return stored_elements * size_of(type); }
};

/// What the loader delivers as a sample's target.
enum class TargetKind {
  labels,  ///< an int32 for each position of the model's output, in D,H,W order, each a class or `ignored_label`
  values,  ///< a float32 for each element of the model's output, in D,H,W,C order; NaN counts in no loss
  none,    ///< nothing, for predicting
};

inline constexpr int32_t ignored_label = -1;

inline size_t target_bytes(TargetKind kind, const Shape& output) {
  if (kind == TargetKind::none) return 0;
  return 4 * (kind == TargetKind::labels ? output.positions() : output.elements());
}

}  // namespace hpctrain
