#include "models/backends/cuda/kernels/arrays.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"

namespace hpctrain::models::cuda {

__global__ void empty_kernel() {}

template <typename T, int N>
__global__ void __launch_bounds__(block_threads) accumulate_kernel(int64_t count, const void* terms, float* totals) {
#pragma unroll 1
  for (int64_t index = grid_thread() * N; index < count; index += grid_threads() * N) {
    const auto term = load<T, N>(terms, index);
    auto total = load<float, N>(totals, index);
#pragma unroll
    for (int i = 0; i < N; ++i) total.set(i, total[i] + term[i]);
    store(totals, index, total);
  }
}

template <typename T>
__global__ void __launch_bounds__(block_threads) noise_kernel(int64_t count, void* values) {
#pragma unroll 1
  for (int64_t index = grid_thread(); index < count; index += grid_threads()) {
    const auto scattered = static_cast<int32_t>(static_cast<uint32_t>(index) * 0x9e3779b9U);
    static_cast<T*>(values)[index] = static_cast<T>(static_cast<float>(scattered) * 0x1p-31F);
  }
}

template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    resize_kernel(Shape from_shape, const void* from, Extent shift, Layout packs, int64_t count, void* to) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = packs.locate(item);
    const Extent source{at.d - shift.d, at.h - shift.h, at.w - shift.w};
    const Extent& size = from_shape.extent;
    Pack<T, N> values{};
    if (source.d >= 0 && source.d < size.d && source.h >= 0 && source.h < size.h && source.w >= 0 &&
        source.w < size.w) {
      values = load<T, N>(from, index_of(from_shape, at.sample, source.d, source.h, source.w) + at.channel * N);
    }
    store(to, item * N, values);
  }
}

cudaError_t try_empty_kernel(const Queue& queue) { return try_launch(empty_kernel, queue, Grid{}); }

void accumulate(const Queue& queue, Precision precision, int64_t count, const void* terms, float* totals) {
  visit_pack(precision, pack_width(precision, count), [&]<typename T, int N>(Pack<T, N>) {
    launch(accumulate_kernel<T, N>, "accumulate_kernel", queue, flat_grid(queue, count / N), count, terms, totals);
  });
}

void fill_with_noise(const Queue& queue, Precision precision, int64_t count, void* values) {
  visit_precision(precision, [&]<typename T>(std::type_identity<T>) {
    launch(noise_kernel<T>, "noise_kernel", queue, flat_grid(queue, count), count, values);
  });
}

void resize_samples(const Queue& queue, Precision precision, int64_t samples, const Shape& from_shape, const void* from,
                    const Extent& shift, const Shape& to_shape, void* to) {
  visit_pack(precision, pack_width(precision, to_shape.channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * to_shape.elements() / N;
    launch(resize_kernel<T, N>, "resize_kernel", queue, flat_grid(queue, count), from_shape, from, shift,
           Layout(to_shape.extent, to_shape.channels / N), count, to);
  });
}

}  // namespace hpctrain::models::cuda
