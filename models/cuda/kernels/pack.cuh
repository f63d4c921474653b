#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "models/formulas/precision.hpp"

namespace hpctrain::cuda {

/// N neighbouring values that move to or from memory together, 16 bytes at a time if there are that many.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];

  __device__ __forceinline__ float operator[](int i) const { return static_cast<float>(values[i]); }
  __device__ __forceinline__ void set(int i, float value) { values[i] = static_cast<T>(value); }
};

/// `index` counts elements, and is a multiple of N.
template <typename T, int N>
__device__ __forceinline__ Pack<T, N> load(const void* array, int64_t index) {
  return *reinterpret_cast<const Pack<T, N>*>(static_cast<const T*>(array) + index);
}

template <typename T, int N>
__device__ __forceinline__ void store(void* array, int64_t index, const Pack<T, N>& pack) {
  *reinterpret_cast<Pack<T, N>*>(static_cast<T*>(array) + index) = pack;
}

/// Calls `function(Pack<T, N>{})` with the activations' type, and with a `width` of one or of 16 bytes.
template <typename Function>
void visit_pack(Precision precision, int width, Function&& function) {
  if (precision == Precision::bf16) return width == 1 ? function(Pack<BFloat16, 1>{}) : function(Pack<BFloat16, 8>{});
  return width == 1 ? function(Pack<float, 1>{}) : function(Pack<float, 4>{});
}

}  // namespace hpctrain::cuda
