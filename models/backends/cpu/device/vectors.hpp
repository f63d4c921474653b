#pragma once

#include <cstdint>
#include <type_traits>

/// Promises that no iteration of the next loop touches what another writes, which spares a check on every entry.
#if defined(__GNUC__) && !defined(__clang__)
#define HPCTRAIN_INDEPENDENT _Pragma("GCC ivdep")
#else
#define HPCTRAIN_INDEPENDENT
#endif

namespace hpctrain::models::cpu {

/// The floats in a vector register: 16 with AVX-512, 8 with AVX2, and otherwise 4. ONEDNN_MAX_CPU_ISA caps it.
int vector_lanes();

/// Whether this CPU multiplies bf16 with instructions made for it, and oneDNN can use them.
bool has_bf16_instructions();
/// Whether those instructions are AVX-512's, which our own kernels use too, and not the faster ones of AMX.
bool has_bf16_vectors();

namespace detail {

template <int lanes, typename Body>
void call_with_lanes(const Body& body) {
  if constexpr (std::is_invocable_v<Body>) {
    body();
  } else {
    body(std::integral_constant<int, lanes>{});
  }
}

// `flatten` inlines the body and all that it calls, so the whole of it is compiled for the target. GCC's target_clones
// would do the same, but could not tell the body the width of its vectors.
#ifdef __x86_64__
template <typename Body>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] void call_with_avx512(const Body& body) {
  call_with_lanes<16>(body);
}

template <typename Body>
[[gnu::flatten, gnu::target("avx2,fma")]] void call_with_avx2(const Body& body) {
  call_with_lanes<8>(body);
}
#endif

template <typename Body>
[[gnu::flatten, gnu::noinline]] void call_with_baseline(const Body& body) {
  call_with_lanes<4>(body);
}

}  // namespace detail

/// Calls the copy of `body` that was compiled for this CPU's widest vectors. `body` takes nothing, or `vector_lanes()`
/// as a compile-time constant. An OpenMP region inside it would fall back to the baseline.
template <typename Body>
void vectorised(const Body& body) {
#ifdef __x86_64__
  const int lanes = vector_lanes();
  if (lanes == 16) return detail::call_with_avx512(body);
  if (lanes == 8) return detail::call_with_avx2(body);
#endif
  detail::call_with_baseline(body);
}

/// Converts between float and the type of activations, in either direction.
template <typename From, typename To>
void convert(const From* from, To* to, int64_t count) {
  HPCTRAIN_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) to[i] = To(static_cast<float>(from[i]));
}

}  // namespace hpctrain::models::cpu
