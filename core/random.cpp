#include "core/random.hpp"

#include <Random123/philox.h>

namespace hpctrain {

std::array<uint32_t, 4> random_bits(uint64_t seed, RandomPurpose purpose, uint32_t stream, uint64_t counter) {
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const r123::Philox4x32::ctr_type position{{low(counter), low(counter >> 32), stream, static_cast<uint32_t>(purpose)}};
  const r123::Philox4x32::key_type key{{low(seed), low(seed >> 32)}};
  const auto bits = r123::Philox4x32()(position, key);
  return {bits[0], bits[1], bits[2], bits[3]};
}

}  // namespace hpctrain
