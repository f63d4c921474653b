#pragma once

#include <cmath>

#include "models/backends/common/draws.hpp"
#include "models/ops/dropout.hpp"

namespace hpctrain::models {

/// See Dropout. Each element draws 16 bits, so the chance of a zero is within 2^-17 of the probability.
class DropoutMask {
 public:
  /// A sample's elements are cut into blocks of this many, which share one call of the generator.
  static constexpr int block = 8;

  explicit DropoutMask(const Dropout& step)
      : draws_(step.seed, RandomPurpose::dropout, step.stream),
        lowest_kept_(static_cast<int32_t>(std::lround(step.probability * 0x1p16))),
        factor_(step.probability < 1 ? static_cast<float>(1 / (1.0 - step.probability)) : 0) {}

  HPCTRAIN_HOST_DEVICE PhiloxWords draw(const SampleKey& key, int64_t block_number) const {
    return draws_(key, block_number);
  }

  /// Returns the 16 random bits of a block's `i`th element.
  HPCTRAIN_HOST_DEVICE static uint16_t bits_for(const PhiloxWords& bits, int i) {
    return static_cast<uint16_t>(bits.words[i / 2] >> (i % 2 * 16));
  }

  /// It multiplies by the mask, as PyTorch does, so NaN is never hidden.
  HPCTRAIN_HOST_DEVICE float apply(float x, uint16_t drawn) const { return x * (drawn >= lowest_kept_ ? factor_ : 0); }

 private:
  SampleDraws draws_;
  int32_t lowest_kept_;
  float factor_;
};

}  // namespace hpctrain::models
