#pragma once

#include <array>
#include <cstdint>

namespace hpctrain {

/// Each purpose has its own random stream. These numbers affect results, so they must never change.
enum class RandomPurpose : uint32_t {
  sample_order = 1,
  initial_weights = 2,
  dropout = 3,
  augmentation = 4,
  sweep = 5,
  patches = 6,
  distortion = 7,
};

/// 128 random bits as a pure function of the arguments (Philox 4x32-10), so that nothing random needs saving.
std::array<uint32_t, 4> random_bits(uint64_t seed, RandomPurpose purpose, uint32_t stream, uint64_t counter);

/// Uniform on [0, 1).
inline float unit_interval(uint32_t bits) { return static_cast<float>(bits >> 8) * 0x1p-24F; }

}  // namespace hpctrain
