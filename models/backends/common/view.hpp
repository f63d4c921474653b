#pragma once

#include "core/shape.hpp"

namespace hpctrain::models {

/// A strided view, which maps each position of a sample, as the model sees it, to a stored element.
struct View {
  /// Returns false for a position in the padding.
  HPCTRAIN_HOST_DEVICE static bool covers(int64_t index, int64_t shift, int64_t size) {
    return static_cast<uint64_t>(index - shift) < static_cast<uint64_t>(size);
  }
  HPCTRAIN_HOST_DEVICE bool covers(const Extent& extent, int64_t d, int64_t h, int64_t w) const {
    return covers(d, shift.d, extent.d) && covers(h, shift.h, extent.h) && covers(w, shift.w, extent.w);
  }

  HPCTRAIN_HOST_DEVICE int64_t offset(int64_t d, int64_t h, int64_t w) const {
    return origin + d * strides.d + h * strides.h + w * strides.w;
  }

  Extent strides;  ///< negative along a reversed axis
  int64_t origin = 0;
  Extent shift{0, 0, 0};  ///< towards higher indices, and never by more than the extent
};

}  // namespace hpctrain::models
