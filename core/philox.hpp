#pragma once

#include <cstdint>

#include "core/host_device.hpp"

namespace hpctrain {

struct PhiloxWords {
  uint32_t words[4];
};

/// This is Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, SC11), inlined into the kernels of both back ends.
HPCTRAIN_HOST_DEVICE PhiloxWords philox(uint64_t key, uint32_t first, uint32_t second, uint32_t third,
                                        uint32_t fourth) {
  auto low_key = static_cast<uint32_t>(key);
  auto high_key = static_cast<uint32_t>(key >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
  for (int round = 0; round < 10; ++round) {
    const uint64_t from_first = uint64_t{0xD2511F53} * first;
    const uint64_t from_third = uint64_t{0xCD9E8D57} * third;
    first = static_cast<uint32_t>(from_third >> 32) ^ second ^ low_key;
    second = static_cast<uint32_t>(from_third);
    third = static_cast<uint32_t>(from_first >> 32) ^ fourth ^ high_key;
    fourth = static_cast<uint32_t>(from_first);
    low_key += 0x9E3779B9;
    high_key += 0xBB67AE85;
  }
  return {{first, second, third, fourth}};
}

}  // namespace hpctrain
