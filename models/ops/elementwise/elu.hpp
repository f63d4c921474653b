#pragma once

#include "models/ops/elementwise.hpp"
#include "models/ops/scalar_math.hpp"

namespace hpctrain::models::ops {

struct Elu {
  static constexpr const char* name = "elu";

  static Value define(LayerSpec& layer) { return apply<Elu>(layer.graph(), layer.input(), layer.factor("alpha", 1)); }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) {
    return in.x > 0 ? in.x : in.constant * expm1_of_negative(in.x);
  }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    return in.x > 0 ? 1.0F : in.constant * exp_of_negative(in.x);
  }
};

}  // namespace hpctrain::models::ops
