#pragma once

#include <cstdint>

#include "core/host_device.hpp"

namespace hpctrain {

HPCTRAIN_HOST_DEVICE uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
HPCTRAIN_HOST_DEVICE float float_from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }

/// A bfloat16 is the upper half of a float32. The conversions have no branches, so that they vectorise.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  /// Rounds to nearest, ties to even. NaN stays NaN.
  HPCTRAIN_HOST_DEVICE explicit BFloat16(float value) {
    const uint32_t wide = bits_of(value);
    const uint32_t rounded = wide + 0x7fffU + ((wide >> 16) & 1U);
    bits = static_cast<uint16_t>(((wide & 0x7fffffffU) > 0x7f800000U ? 0x7fc00000U : rounded) >> 16);
  }
  HPCTRAIN_HOST_DEVICE explicit operator float() const { return float_from_bits(static_cast<uint32_t>(bits) << 16); }
};

/// IEEE half precision, which is only ever read.
struct Float16 {
  uint16_t bits;

  HPCTRAIN_HOST_DEVICE explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
    const uint32_t subnormal = bits_of(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    return float_from_bits(sign | (magnitude < 0x0400U ? subnormal : normal));
  }
};

}  // namespace hpctrain
