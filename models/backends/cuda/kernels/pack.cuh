#pragma once

#include <cuda_runtime.h>
#ifdef __CUDA_ARCH__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <cstdint>
#include <type_traits>

#include "models/backends/common/precision.hpp"

namespace hpctrain::models::cuda {

/// A vectorised load or store: N neighbouring values that move together, 16 bytes at a time if there are that many.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];

  __device__ __forceinline__ float operator[](int i) const { return static_cast<float>(values[i]); }
  __device__ __forceinline__ void set(int i, float value) { values[i] = static_cast<T>(value); }
};

template <typename T>
inline constexpr bool is_narrow_float = std::is_same_v<T, BFloat16> || std::is_same_v<T, Float16>;

/// Narrow values stay in 32-bit pairs until they are used. The compiler would unpack an array of halves right after its
/// load, and so wait for each load before it issues the next.
template <typename T, int N>
requires(is_narrow_float<T>&& N % 2 == 0) struct alignas(2 * N) Pack<T, N> {
  uint32_t pairs[N / 2] = {};

  __device__ __forceinline__ float operator[](int i) const {
    if constexpr (std::is_same_v<T, Float16>)
      return widen_bits<Float16>(pairs[i / 2] >> (i % 2 * 16));
    else
      return float_from_bits(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000U);
  }
  __device__ __forceinline__ void set(int i, float value) {
    const uint32_t bits = T(value).bits;
    pairs[i / 2] = i % 2 == 0 ? (pairs[i / 2] & 0xffff0000U) | bits : (pairs[i / 2] & 0xffffU) | bits << 16;
  }
};

/// Returns the pack of `element(i)`, rounded to T.
template <typename T, int N, typename Element>
__device__ __forceinline__ Pack<T, N> pack_of(const Element& element) {
  Pack<T, N> pack;
#ifdef __CUDA_ARCH__
  if constexpr (is_narrow_float<T> && N % 2 == 0) {
    // One instruction rounds a pair, where BFloat16 takes a dozen.
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      if constexpr (std::is_same_v<T, BFloat16>) {
        const __nv_bfloat162 pair = __floats2bfloat162_rn(element(i), element(i + 1));
        memcpy(&pack.pairs[i / 2], &pair, sizeof pair);
      } else {
        const __half2 pair = __floats2half2_rn(element(i), element(i + 1));
        memcpy(&pack.pairs[i / 2], &pair, sizeof pair);
      }
    }
  } else
#endif
  {
#pragma unroll
    for (int i = 0; i < N; ++i) pack.set(i, element(i));
  }
  return pack;
}

/// `index` counts elements, and is a multiple of N.
template <typename T, int N>
__device__ __forceinline__ Pack<T, N> load(const void* array, int64_t index) {
  return *reinterpret_cast<const Pack<T, N>*>(static_cast<const T*>(array) + index);
}

/// `array` is in global memory.
template <typename T, int N>
__device__ __forceinline__ void store(void* array, int64_t index, const Pack<T, N>& pack) {
  T* to = static_cast<T*>(array) + index;
#ifdef __CUDA_ARCH__
  // In many loops nvcc 13 would cut a plain store of 16 bytes into four.
  if constexpr (sizeof pack % 16 == 0) {
    uint4 parts[sizeof pack / 16];
    memcpy(parts, &pack, sizeof pack);
#pragma unroll
    for (const uint4& part : parts) {
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)), "r"(part.x),
                   "r"(part.y), "r"(part.z), "r"(part.w)
                   : "memory");
      to += 16 / sizeof(T);
    }
  } else
#endif
  {
    *reinterpret_cast<Pack<T, N>*>(to) = pack;
  }
}

/// Calls `function(Pack<T, N>{})` with the activations' type, and with a `width` of one or of 16 bytes.
template <typename Function>
void visit_pack(Precision precision, int width, Function&& function) {
  visit_precision(precision, [&]<typename T>(std::type_identity<T>) {
    return width == 1 ? function(Pack<T, 1>{}) : function(Pack<T, 16 / sizeof(T)>{});
  });
}

}  // namespace hpctrain::models::cuda
