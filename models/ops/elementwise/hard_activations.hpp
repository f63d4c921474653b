#pragma once

#include "models/ops/elementwise.hpp"

// The piecewise activations of the MobileNets.

namespace hpctrain::models::ops {

struct Relu6 {
  static constexpr const char* name = "relu6";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x <= 0 ? 0.0F : in.x >= 6 ? 6.0F : in.x; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.x <= 0 || in.x >= 6 ? 0.0F : 1.0F; }
};

struct HardSigmoid {
  static constexpr const char* name = "hardsigmoid";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return Relu6::value({in.x + 3}) * (1.0F / 6); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return Relu6::derivative({in.x + 3}) * (1.0F / 6); }
};

struct HardSwish {
  static constexpr const char* name = "hardswish";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x * HardSigmoid::value(in); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    return HardSigmoid::value(in) + in.x * HardSigmoid::derivative(in);
  }
};

}  // namespace hpctrain::models::ops
