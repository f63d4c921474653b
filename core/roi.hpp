#pragma once

#include <algorithm>

#include "core/shape.hpp"

namespace hpctrain {

/// A region of interest: a box of a sample's positions, along the model's D, H and W. It may reach outside the sample.
struct Roi {
  Extent corner{0, 0, 0};
  Extent size;

  int64_t end(int axis) const { return corner[axis] + size[axis]; }
  void set_range(int axis, int64_t first, int64_t past) {
    corner[axis] = first;
    size[axis] = std::max<int64_t>(past - first, 0);
  }
  /// The place of one of its positions, when they are listed in D,H,W order.
  int64_t index_of(int64_t d, int64_t h, int64_t w) const {
    return ((d - corner.d) * size.h + h - corner.h) * size.w + w - corner.w;
  }
  bool operator==(const Roi&) const = default;
};

inline Roi whole_roi(const Extent& extent) { return {.size = extent}; }

inline Roi intersection(Roi roi, const Roi& other) {
  for (int axis = 0; axis < 3; ++axis) {
    roi.set_range(axis, std::max(roi.corner[axis], other.corner[axis]), std::min(roi.end(axis), other.end(axis)));
  }
  return roi;
}

/// Calls `visit(d, h)` for each of its lines along W.
template <typename Visit>
void for_each_line(const Roi& roi, Visit visit) {
  for (int64_t d = roi.corner.d; d < roi.end(0) && roi.size.w > 0; ++d) {
    for (int64_t h = roi.corner.h; h < roi.end(1); ++h) visit(d, h);
  }
}

}  // namespace hpctrain
