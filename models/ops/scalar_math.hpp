#pragma once

#include <cmath>

#include "core/small_floats.hpp"

// The functions that formulas are built from. They have no branches and call no library on the host, so that loops over
// them vectorise. They are good to a few units in the last place, and finite wherever their input is.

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

/// e^x - 1 for x <= 0.
HPCTRAIN_HOST_DEVICE float expm1_of_negative(float x) {
  // Near zero the subtraction would cancel.
  const float tail = 1.0F / 24 + x * (1.0F / 120 + x * (1.0F / 720 + x * (1.0F / 5040 + x * (1.0F / 40320))));
  return x > -0.5F ? x * (1 + x * (0.5F + x * (1.0F / 6 + x * tail))) : exp_of_negative(x) - 1;
}

/// 1 / x for x >= 1. A GPU's exact division would cost as much as the rest of a formula.
HPCTRAIN_HOST_DEVICE float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, x);
#else
  return 1 / x;
#endif
}

/// sigmoid(z) and 1 - sigmoid(z), neither taken by subtraction.
struct Logistic {
  HPCTRAIN_HOST_DEVICE explicit Logistic(float z) {
    const float power = exp_of_negative(-std::fabs(z));
    const float larger = reciprocal(1 + power);
    const float smaller = power * larger;
    value = z < 0 ? smaller : larger;
    complement = z < 0 ? larger : smaller;
  }

  float value, complement;
};

/// The standard normal distribution at z.
struct Gaussian {
  HPCTRAIN_HOST_DEVICE explicit Gaussian(float z) {
    const float bell = exp_of_negative(-0.5F * z * z);
    // A least-squares fit of tail / bell, within 6e-8 of it wherever the bell is a normal float.
    const float t = reciprocal(1 + 0.25F * std::fabs(z));
    const float high = 0.211967662F + t * (-0.22042048F + t * (0.308835626F + t * (-0.158938348F + t * 0.0269815363F)));
    const float fit = 0.0998075008F + t * (0.0983515754F + t * (0.104896426F + t * (0.0285184812F + t * high)));
    const float tail = bell * t * fit;
    density = bell * 0.398942280F;
    cumulative = z < 0 ? tail : 1 - tail;
  }

  float density, cumulative;
};

HPCTRAIN_HOST_DEVICE float hyperbolic_tangent(float z) {
  const float power = exp_of_negative(-2 * std::fabs(z));
  const float quotient = std::copysign((1 - power) * reciprocal(1 + power), z);
  // Near zero that subtraction cancels.
  const float s = z * z;
  const float series = z + z * s * (-1.0F / 3 + s * (2.0F / 15 + s * (-17.0F / 315 + s * (62.0F / 2835))));
  return s < 0.08F ? series : quotient;
}

}  // namespace hpctrain::models
