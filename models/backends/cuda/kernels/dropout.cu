#include "models/backends/common/dropout.hpp"
#include "models/backends/cuda/kernels/dropout.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"

namespace hpctrain::models::cuda {

/// A thread takes one block of the mask. It loads first, so that generating the random bits hides the latency.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    dropout_kernel(DropoutMask mask, int64_t elements, Divisor blocks, int64_t count, const SampleKey* keys,
                   const void* x, void* y) {
  constexpr int packs = DropoutMask::block / N;
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    int64_t sample = item;
    const int64_t block = blocks.divide(sample);
    const int64_t start = sample * elements + block * DropoutMask::block, left = elements - block * DropoutMask::block;
    Pack<T, N> values[packs] = {};
#pragma unroll
    for (int p = 0; p < packs; ++p) {
      if (p * N < left) values[p] = load<T, N>(x, start + p * N);
    }
    const PhiloxWords bits = mask.draw(keys[sample], block);
#pragma unroll
    for (int p = 0; p < packs; ++p) {
      Pack<T, N> result;
#pragma unroll
      for (int i = 0; i < N; ++i) result.set(i, mask.apply(values[p][i], DropoutMask::bits_for(bits, p * N + i)));
      if (p * N < left) store(y, start + p * N, result);
    }
  }
}

void drop_out(const Queue& queue, Precision precision, const Dropout& step, int64_t samples, const SampleKey* keys,
              const void* x, void* y) {
  const int64_t blocks = ceil_div(step.elements, DropoutMask::block);
  visit_pack(precision, pack_width(precision, step.elements), [&]<typename T, int N>(Pack<T, N>) {
    launch(dropout_kernel<T, N>, "dropout_kernel", queue, flat_grid(queue, samples * blocks), DropoutMask(step),
           step.elements, Divisor(blocks), samples * blocks, keys, x, y);
  });
}

}  // namespace hpctrain::models::cuda
