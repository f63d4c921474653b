#pragma once

#include <cmath>

#include "core/small_floats.hpp"

namespace hpctrain::models {

/// e^x for x <= 0, to about two units in the last place; results too small to be normal may be zero. Unlike std::exp it
/// vectorises. NaN passes through.
HPCTRAIN_HOST_DEVICE float exp_of_negative(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // x = n ln 2 + r. Adding `rounder` leaves n in the low bits, and ln 2 comes in two parts so that r is exact.
  constexpr float rounder = 0x1.8p23F;
  const float rounded = x * 1.44269504F + rounder;
  const float n = rounded - rounder;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const float power = series * float_from_bits((bits_of(rounded) + 127) << 23);
  return x < -87 ? 0.0F : power;
#endif
}

}  // namespace hpctrain::models
