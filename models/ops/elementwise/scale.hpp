#pragma once

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

struct Scale {
  static constexpr const char* name = "scale";
  static constexpr Activation fused_as = Activation::scale;

  static Value define(LayerSpec& layer) {
    const double factor = layer.real_number("factor", -LayerSpec::largest_factor, LayerSpec::largest_factor);
    return apply<Scale>(layer.graph(), layer.input(), static_cast<float>(factor));
  }
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * in.constant; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.constant; }
};

}  // namespace hpctrain::models::ops
