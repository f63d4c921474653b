#pragma once

#include "core/batch.hpp"
#include "core/philox.hpp"
#include "core/random.hpp"
#include "core/samples.hpp"

namespace hpctrain::models {

/// The random bits of one layer, or of the augmentation, for every sample in every epoch. They affect results, so their
/// derivation must never change.
class SampleDraws {
 public:
  SampleDraws(uint64_t seed, RandomPurpose purpose, uint32_t stream) {
    const auto bits = random_bits(seed, purpose, stream, 0);
    key_ = uint64_t{bits[1]} << 32 | bits[0];
  }

  /// The counter has 48 bits for `block`, 48 for the sample and 32 for the epoch.
  HPCTRAIN_HOST_DEVICE PhiloxWords operator()(const SampleKey& key, int64_t block) const {
    const uint32_t high_bits = static_cast<uint32_t>(key.sample >> 32) << 16 | static_cast<uint32_t>(block >> 32);
    return philox(key_, static_cast<uint32_t>(block), static_cast<uint32_t>(key.sample),
                  static_cast<uint32_t>(key.epoch), high_bits);
  }

 private:
  uint64_t key_;
};

}  // namespace hpctrain::models
