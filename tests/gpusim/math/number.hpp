#pragma once

#include <bit>
#include <cstdint>

namespace gpusim {

/// Rounds to nearest, ties to even, so that the lowest `dropped` bits are zero.
inline float round_mantissa(float value, int dropped) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t low = (1U << dropped) - 1;
  const std::uint32_t rounded = (bits + (low >> 1) + (bits >> dropped & 1)) & ~low;
  return std::bit_cast<float>((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFF0000 : rounded);
}

inline float widen(std::uint16_t bf16) { return std::bit_cast<float>(std::uint32_t{bf16} << 16); }
inline std::uint16_t narrow(float value) { return std::bit_cast<std::uint32_t>(round_mantissa(value, 16)) >> 16; }

/// `tf32` is stored as `f32`, and loses 13 bits on its way into a multiplication.
enum class Number { f32, tf32, bf16, f16 };

inline int bytes_of(Number type) { return type == Number::bf16 || type == Number::f16 ? 2 : 4; }

/// `count` elements in the caller's memory, `stride` apart, from element `first` of `data`.
struct Run {
  void* data;
  Number type;
  std::int64_t first;
  std::int64_t stride;
  std::int64_t count;
};

void load(const Run& from, float* to);

/// to = alpha * from + beta * to. With a beta of zero, what `to` held is not read.
void blend(const float* from, float alpha, float beta, const Run& to);

}  // namespace gpusim
