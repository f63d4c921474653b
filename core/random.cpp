#include "core/random.hpp"

#include "core/philox.hpp"

namespace hpctrain {

std::array<uint32_t, 4> random_bits(uint64_t seed, RandomPurpose purpose, uint32_t stream, uint64_t counter) {
  const PhiloxWords bits = philox(seed, static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), stream,
                                  static_cast<uint32_t>(purpose));
  return std::to_array(bits.words);
}

}  // namespace hpctrain
