#include "models/backends/cpu/device/float_tiles.hpp"

#include <algorithm>

#include "core/small_floats.hpp"
#include "models/backends/cpu/device/vectors.hpp"

namespace hpctrain::models::cpu {

[[gnu::noinline]] void widen(AnyFloatArray from, int64_t first, int64_t count, float* to) {
  if (from.is_bf16) return vectorised([=] { convert(static_cast<const BFloat16*>(from.data) + first, to, count); });
  std::copy_n(static_cast<const float*>(from.data) + first, count, to);
}

[[gnu::noinline]] void narrow(const float* from, AnyFloatArray to, int64_t first, int64_t count) {
  if (to.is_bf16) return vectorised([=] { convert(from, static_cast<BFloat16*>(to.data) + first, count); });
  std::copy_n(from, count, static_cast<float*>(to.data) + first);
}

}  // namespace hpctrain::models::cpu
