#pragma once

#include <cmath>

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

/// x where `other` is a number and 0 where it is NaN, or with a constant of 1 the other way round.
struct Masked {
  static constexpr const char* name = "masked";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return keeps(in) ? in.x : 0.0F; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return keeps(in) ? 1.0F : 0.0F; }

 private:
  HPCTRAIN_HOST_DEVICE static bool keeps(Arguments in) { return std::isnan(in.other) == (in.constant != 0); }
};

}  // namespace hpctrain::models::ops
