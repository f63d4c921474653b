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

/// IEEE half precision. A GPU converts it in one instruction.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  /// Rounds to nearest, ties to even. From 65520 on that is infinity, and NaN stays NaN.
  HPCTRAIN_HOST_DEVICE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t magnitude = bits_of(value) & 0x7fffffffU;
    const uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
    const uint32_t subnormal = bits_of(float_from_bits(magnitude) + 0.5F) - bits_of(0.5F);
    const uint32_t beyond = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    const uint32_t narrow = magnitude < bits_of(0x1p-14F) ? subnormal : normal < 0x7c00U ? normal : beyond;
    bits = static_cast<uint16_t>((bits_of(value) >> 16 & 0x8000U) | narrow);
#endif
  }
  HPCTRAIN_HOST_DEVICE explicit operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
    const uint32_t subnormal = bits_of(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    return float_from_bits(sign | (magnitude < 0x0400U ? subnormal : normal));
#endif
  }
};

/// The 16-bit float whose bits are the lower half of `word`.
template <typename Narrow>
HPCTRAIN_HOST_DEVICE float widen_bits(uint32_t word) {
  Narrow number{};
  number.bits = static_cast<uint16_t>(word);
  return static_cast<float>(number);
}

}  // namespace hpctrain
