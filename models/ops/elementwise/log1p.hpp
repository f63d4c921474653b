#pragma once

#include <cmath>

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

/// The inputs' transform, for a forecast that is fed back. An untrained model may well give -1 or less, which is
/// clamped so that the run does not diverge on it.
struct Log1p {
  static constexpr const char* name = "log1p";
  static constexpr float least = -1 + 0x1p-20F;

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return std::log1p(in.x < least ? least : in.x); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.x < least ? 0.0F : 1 / (1 + in.x); }
};

}  // namespace hpctrain::models::ops
