#pragma once

#include <optional>

#include "models/ir/layer_spec.hpp"
#include "models/ops/resample.hpp"

namespace hpctrain::models::ops {

/// The arguments of PyTorch's `interpolate`, for one axis.
struct Interpolation {
  enum class Mode { nearest, linear, cubic, nearest_exact };

  Mode mode = Mode::nearest;
  bool aligns_corners = false;
  std::optional<double> factor;  ///< if the size came from one
};

Taps interpolation_taps(int64_t from, int64_t to, const Interpolation& how);

/// To the size that its number gives, or to that of its second input.
struct Resize {
  static constexpr const char* name = "resize";
  static Value define(LayerSpec& layer);
};

}  // namespace hpctrain::models::ops
