#pragma once

#include <cstdint>

#include "core/host_device.hpp"

#ifdef __CUDACC__
#define R123_CUDA_DEVICE __host__ __device__
#endif
// Philox needs no intrinsics, whose headers are slow to compile.
#define R123_USE_SSE 0
#include <Random123/philox.h>

namespace hpctrain {

struct PhiloxWords {
  uint32_t words[4];
};

/// Philox 4x32-10, for loops that draw: it is inlined, on either back end.
HPCTRAIN_HOST_DEVICE PhiloxWords philox(uint64_t key, uint32_t first, uint32_t second, uint32_t third,
                                        uint32_t fourth) {
  const philox4x32_ctr_t bits = philox4x32_R(10, {{first, second, third, fourth}},
                                             {{static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)}});
  return {{bits.v[0], bits.v[1], bits.v[2], bits.v[3]}};
}

}  // namespace hpctrain
