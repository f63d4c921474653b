#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"
#include "models/backends/cuda/kernels/window_sums.hpp"
#include "models/backends/cuda/kernels/windows.cuh"

namespace hpctrain::models::cuda {

template <typename T, int N>
struct PackSum {
  __device__ __forceinline__ void add(const void* array, int64_t index) {
    const auto terms = load<T, N>(array, index);
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] += terms[i];
  }

  __device__ __forceinline__ Pack<T, N> times(float factor) const {
    return pack_of<T, N>([&](int i) { return sums[i] * factor; });
  }

  float sums[N] = {};
};

/// A thread takes one pack of the output.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads, 3)
    sum_windows_kernel(PoolGeometry geometry, float factor, Layout packs, int64_t count, const void* x, void* y) {
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    PackSum<T, N> sum;
    for_each_place<N>(geometry, packs.locate(item), geometry.window.kernel,
                      [&](int64_t index, Place) { sum.add(x, index); });
    store(y, item * N, sum.times(factor));
  }
}

/// A thread takes one pack of channels of one cell.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads, 3)
    spread_windows_kernel(PoolGeometry geometry, float factor, Layout cells, int64_t count, const void* dy, void* dx) {
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates cell = cells.locate(item);
    for_each_place<N>(geometry, cell, geometry.window.stride, [&](int64_t to, Place place) {
      PackSum<T, N> sum;
      for_each_covering_window<N>(geometry, cell, place, [&](int64_t from, Place) { sum.add(dy, from); });
      store(dx, to, sum.times(factor));
    });
  }
}

void sum_windows(const Queue& queue, Precision precision, const SumWindows& step, int64_t samples, const void* x,
                 void* y) {
  const Shape& output = step.geometry.output;
  visit_pack(precision, pack_width(precision, output.channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * output.elements() / N;
    launch(sum_windows_kernel<T, N>, "sum_windows_kernel", queue, flat_grid(queue, count), step.geometry, step.factor,
           Layout(output.extent, output.channels / N), count, x, y);
  });
}

void spread_windows(const Queue& queue, Precision precision, const SpreadWindows& step, int64_t samples, const void* dy,
                    void* dx) {
  const int64_t channels = step.geometry.input.channels;
  const Extent cells = cells_of(step.geometry);
  visit_pack(precision, pack_width(precision, channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * cells.volume() * (channels / N);
    launch(spread_windows_kernel<T, N>, "spread_windows_kernel", queue, flat_grid(queue, count), step.geometry,
           step.factor, Layout(cells, channels / N), count, dy, dx);
  });
}

}  // namespace hpctrain::models::cuda
