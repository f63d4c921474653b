#pragma once

#include <exception>

#include "models/backends/cpu/device/float_vector.hpp"
#include "models/backends/cpu/device/vectors.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

// These wrap AVX-512's bf16 dot product, and need `has_bf16_vectors()`.

namespace hpctrain::models::cpu {

#ifdef __x86_64__

/// Each lane of `pairs`, and `pair`, holds two BFloat16. It computes sums += pairs.lo * pair.lo + pairs.hi * pair.hi.
[[gnu::target("avx512f,avx512bw,avx512bf16")]] inline void add_pair_products(FloatVector<16>& sums,
                                                                             const FloatVector<16>& pairs,
                                                                             uint32_t pair) {
  sums.values = _mm512_dpbf16_ps(sums.values, reinterpret_cast<__m512bh>(pairs.values),
                                 reinterpret_cast<__m512bh>(_mm512_set1_epi32(static_cast<int>(pair))));
}

/// Works like `vectorised`, for a body that calls `add_pair_products`.
template <typename Body>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,fma")]] void with_bf16_vectors(
    const Body& body) {
  body(std::integral_constant<int, 16>{});
}

#else

template <typename Body>
void with_bf16_vectors(const Body& /*body*/) {
  std::terminate();
}

#endif

/// sums += vector * value, where with `pairs` each float holds two BFloat16 instead.
template <bool pairs, int lanes>
void add_term(FloatVector<lanes>& sums, const FloatVector<lanes>& vector, float value) {
  if constexpr (pairs) {
    add_pair_products(sums, vector, bits_of(value));
  } else {
    sums.values += vector.values * value;
  }
}

}  // namespace hpctrain::models::cpu
