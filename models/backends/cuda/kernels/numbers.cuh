#pragma once

#include "models/backends/common/numbers.hpp"
#include "models/backends/cuda/kernels/pack.cuh"

namespace hpctrain::models::cuda {

/// Stores the pack of `element(i)` as whichever type `array` holds.
template <int N, typename Element>
__device__ __forceinline__ void store_rounded(const AnyFloatArray& array, int64_t index, const Element& element) {
  if (array.is_bf16) return store(array.data, index, pack_of<BFloat16, N>(element));
  if (array.is_fp16) return store(array.data, index, pack_of<Float16, N>(element));
  store(array.data, index, pack_of<float, N>(element));
}

}  // namespace hpctrain::models::cuda
