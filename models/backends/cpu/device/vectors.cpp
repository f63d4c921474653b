#include "models/backends/cpu/device/vectors.hpp"

#include <oneapi/dnnl/dnnl.h>

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#ifndef __OPTIMIZE__
#error "The CPU back end needs -Og or more: at -O0 `vectorised` inlines nothing, and wide vectors are misaligned."
#endif

namespace hpctrain::models::cpu {

#ifdef __x86_64__

namespace {

/// Each of oneDNN's instruction sets has the bits of those that it extends.
bool onednn_may_use(dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }

int find_vector_lanes() {
  if (!__builtin_cpu_supports("fma") || !onednn_may_use(dnnl_cpu_isa_avx2)) return 4;
  return onednn_may_use(dnnl_cpu_isa_avx512_core) ? 16 : 8;
}

}  // namespace

int vector_lanes() {
  static const int lanes = find_vector_lanes();
  return lanes;
}

bool has_bf16_instructions() { return onednn_may_use(dnnl_cpu_isa_avx512_core_bf16); }

bool has_bf16_vectors() { return has_bf16_instructions() && !onednn_may_use(dnnl_cpu_isa_avx512_core_amx); }

#else

int vector_lanes() { return 4; }

bool has_bf16_vectors() { return false; }

bool has_bf16_instructions() {
#if defined(HWCAP2_BF16) && DNNL_VERSION_MAJOR >= 3
  return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#else
  return false;
#endif
}

#endif

}  // namespace hpctrain::models::cpu
