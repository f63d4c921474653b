#pragma once

#include <cmath>

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

/// 1 / sqrt(x + constant), for norms that are written as other ops.
struct Rsqrt {
  static constexpr const char* name = "rsqrt";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return 1 / std::sqrt(in.x + in.constant); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return -0.5F * value(in) / (in.x + in.constant); }
};

}  // namespace hpctrain::models::ops
