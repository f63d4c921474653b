#include <cmath>

#include "models/cuda/kernels/launch.cuh"
#include "models/cuda/kernels/max_pool.hpp"
#include "models/cuda/kernels/pack.cuh"
#include "models/cuda/kernels/tiling.hpp"
#include "models/cuda/kernels/windows.cuh"

namespace hpctrain::cuda {

__device__ __forceinline__ int choice_at(const Window& window, int d, int h, int w) {
  return (d * static_cast<int>(window.kernel.h) + h) * static_cast<int>(window.kernel.w) + w;
}

/// A thread takes one pack of the output.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    max_pool_kernel(PoolGeometry geometry, Layout packs, int64_t count, const void* x, void* y, PoolChoice* choices) {
  const Window& window = geometry.window;
  const Shape& input = geometry.input;
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = packs.locate(item);
    const Overlap ds(at.d * window.stride.d - window.padding_before.d, window.kernel.d, input.extent.d);
    const Overlap hs(at.h * window.stride.h - window.padding_before.h, window.kernel.h, input.extent.h);
    const Overlap ws(at.w * window.stride.w - window.padding_before.w, window.kernel.w, input.extent.w);
    float largest[N];
    int chosen[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      largest[i] = -INFINITY;
      chosen[i] = choice_at(window, ds.begin, hs.begin, ws.begin);
    }
    for (int d = ds.begin; d < ds.end; ++d) {
      for (int h = hs.begin; h < hs.end; ++h) {
        const int64_t row = index_of(input, at.sample, ds.origin + d, hs.origin + h, ws.origin) + at.channel * N;
#pragma unroll 2
        for (int w = ws.begin; w < ws.end; ++w) {
          const auto values = load<T, N>(x, row + w * input.channels);
#pragma unroll
          for (int i = 0; i < N; ++i) {
            const bool wins = values[i] > largest[i] || std::isnan(values[i]);
            largest[i] = wins ? values[i] : largest[i];
            chosen[i] = wins ? choice_at(window, d, h, w) : chosen[i];
          }
        }
      }
    }
    Pack<T, N> result;
    Pack<PoolChoice, N> places;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      result.set(i, largest[i]);
      places.values[i] = static_cast<PoolChoice>(chosen[i]);
    }
    store(y, item * N, result);
    if (choices != nullptr) store(choices, item * N, places);
  }
}

/// A thread takes one pack of channels of one cell. Each place gets the gradient of every window that chose it.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    undo_max_pool_kernel(PoolGeometry geometry, Layout cells, int64_t count, const void* dy, const PoolChoice* choices,
                         void* dx) {
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates cell = cells.locate(item);
    for_each_place<N>(geometry, cell, geometry.window.stride, [&](int64_t to, Place place) {
      float sums[N] = {};
      for_each_covering_window<N>(geometry, cell, place, [&](int64_t from, Place in_window) {
        const auto chosen = load<PoolChoice, N>(choices, from);
        const auto gradient = load<T, N>(dy, from);
        const int here = choice_at(geometry.window, in_window.d, in_window.h, in_window.w);
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] += chosen.values[i] == here ? gradient[i] : 0.0F;
      });
      Pack<T, N> result;
#pragma unroll
      for (int i = 0; i < N; ++i) result.set(i, sums[i]);
      store(dx, to, result);
    });
  }
}

void max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples, const void* x,
              void* y, PoolChoice* choices) {
  const Shape& output = geometry.output;
  visit_pack(precision, pack_width(precision, output.channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * output.elements() / N;
    launch(max_pool_kernel<T, N>, "max_pool_kernel", queue, flat_grid(queue, count), geometry,
           Layout(output.extent, output.channels / N), count, x, y, choices);
  });
}

void undo_max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples,
                   const void* dy, const PoolChoice* choices, void* dx) {
  const Shape& input = geometry.input;
  const Extent cells = cells_of(geometry);
  visit_pack(precision, pack_width(precision, input.channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * cells.volume() * (input.channels / N);
    launch(undo_max_pool_kernel<T, N>, "undo_max_pool_kernel", queue, flat_grid(queue, count), geometry,
           Layout(cells, input.channels / N), count, dy, choices, dx);
  });
}

}  // namespace hpctrain::cuda
