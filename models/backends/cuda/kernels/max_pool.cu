#include <cmath>

#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/max_pool.hpp"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"
#include "models/backends/cuda/kernels/windows.cuh"

namespace hpctrain::models::cuda {

__device__ __forceinline__ int choice_at(const SlidingWindow& window, int d, int h, int w) {
  return (d * static_cast<int>(window.kernel.h) + h) * static_cast<int>(window.kernel.w) + w;
}

/// A thread takes one pack of the output.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    max_pool_kernel(PoolGeometry geometry, Layout packs, int64_t count, const void* x, const float* weight, void* y,
                    PoolChoice* choices) {
  const SlidingWindow& window = geometry.window;
  const Shape& input = geometry.input;
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = packs.locate(item);
    const Overlap ds(at.d * window.stride.d - window.padding_before.d, window.kernel.d, input.extent.d);
    const Overlap hs(at.h * window.stride.h - window.padding_before.h, window.kernel.h, input.extent.h);
    const Overlap ws(at.w * window.stride.w - window.padding_before.w, window.kernel.w, input.extent.w);
    const auto direction =
        weight != nullptr ? load<float, N>(weight, at.channel * N) : pack_of<float, N>([](int) { return 1.0F; });
    bool first = true;
    float best[N] = {};
    int chosen[N] = {};
    for (int d = ds.begin; d < ds.end; ++d) {
      for (int h = hs.begin; h < hs.end; ++h) {
        const int64_t row = index_of(input, at.sample, ds.origin + d, hs.origin + h, ws.origin) + at.channel * N;
#pragma unroll 2
        for (int w = ws.begin; w < ws.end; ++w) {
          const auto values = load<T, N>(x, row + w * input.channels);
#pragma unroll
          for (int i = 0; i < N; ++i) {
            const bool wins = first || (values[i] - best[i]) * direction[i] > 0 || std::isnan(values[i]);
            best[i] = wins ? values[i] : best[i];
            chosen[i] = wins ? choice_at(window, d, h, w) : chosen[i];
          }
          first = false;
        }
      }
    }
    Pack<PoolChoice, N> places;
#pragma unroll
    for (int i = 0; i < N; ++i) places.values[i] = static_cast<PoolChoice>(chosen[i]);
    store(y, item * N, pack_of<T, N>([&](int i) { return best[i]; }));
    if (choices != nullptr) store(choices, item * N, places);
  }
}

/// The terms of a NormBackward, for one pack of one group's channels.
template <int N>
struct NormPack {
  NormPack() = default;
  __device__ __forceinline__ NormPack(const NormBackward& norm_terms, int64_t group, int64_t channels,
                                      int64_t channel) {
    const int64_t first = 2 * group * channels + channel;
    const auto weight = load<float, N>(norm_terms.weight, channel);
    const auto inverse_std = load<float, N>(norm_terms.statistics, first + channels);
    mean = load<float, N>(norm_terms.statistics, first);
    scale = pack_of<float, N>([&](int i) { return inverse_std[i] * weight[i]; });
    offset = load<float, N>(norm_terms.dx_coefficients, first);
    slope = load<float, N>(norm_terms.dx_coefficients, first + channels);
  }

  __device__ __forceinline__ float operator()(int i, float gradient, float x) const {
    return norm_dx(scale[i] * gradient, x - mean[i], offset[i], slope[i]);
  }

  Pack<float, N> mean{}, scale{}, offset{}, slope{};
};

/// A window's gradient and argmax, for one pack of channels.
template <typename T, int N>
struct WindowGradient {
  __device__ __forceinline__ float at(int i, int place) const { return chosen.values[i] == place ? dy[i] : 0.0F; }

  Pack<PoolChoice, N> chosen;
  Pack<T, N> dy;
};

/// A thread takes one pack of channels of one cell. Each place gets the gradient of every window that chose it.
template <typename T, int N, bool has_norm>
__global__ void __launch_bounds__(block_threads, 2)
    max_pool_backward_kernel(PoolGeometry geometry, Layout cells, int64_t count, const void* dy,
                             const PoolChoice* choices, NormBackward norm_terms, Divisor group_samples, void* dx) {
  const Extent& kernel = geometry.window.kernel;
  const Extent& stride = geometry.window.stride;
  const Extent& outputs = geometry.output.extent;
  const bool cells_are_windows = kernel.d == stride.d && kernel.h == stride.h && kernel.w == stride.w;
  const auto window_at = [&](int64_t index) {
    return WindowGradient<T, N>{load<PoolChoice, N>(choices, index), load<T, N>(dy, index)};
  };
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates cell = cells.locate(item);
    NormPack<N> through_norm;
    if constexpr (has_norm) {
      int64_t group = cell.sample;
      group_samples.divide(group);
      through_norm = NormPack<N>(norm_terms, group, geometry.input.channels, cell.channel * N);
    }
    // `gradient(place)` is called after the load of x has been issued, to hide its latency.
    const auto write_cell = [&](const auto& gradient) {
      for_each_place<N>(geometry, cell, stride, [&](int64_t to, Place place) {
        const Pack<T, N> x = has_norm ? load<T, N>(norm_terms.x, to) : Pack<T, N>{};
        const Pack<float, N> sums = gradient(place);
        store(dx, to, pack_of<T, N>([&](int i) { return has_norm ? through_norm(i, sums[i], x[i]) : sums[i]; }));
      });
    };
    if (cells_are_windows && cell.d < outputs.d && cell.h < outputs.h && cell.w < outputs.w) {
      const auto own = window_at(index_of(geometry.output, cell.sample, cell.d, cell.h, cell.w) + cell.channel * N);
      write_cell([&](Place place) {
        const int here = choice_at(geometry.window, place.d, place.h, place.w);
        return pack_of<float, N>([&](int i) { return own.at(i, here); });
      });
    } else {
      write_cell([&](Place place) {
        Pack<float, N> sums{};
        for_each_covering_window<N>(geometry, cell, place, [&](int64_t from, Place in_window) {
          const auto window = window_at(from);
          const int here = choice_at(geometry.window, in_window.d, in_window.h, in_window.w);
          sums = pack_of<float, N>([&](int i) { return sums[i] + window.at(i, here); });
        });
        return sums;
      });
    }
  }
}

void max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples, const void* x,
              const float* weight, void* y, PoolChoice* choices) {
  const Shape& output = geometry.output;
  visit_pack(precision, pack_width(precision, output.channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * output.elements() / N;
    launch(max_pool_kernel<T, N>, "max_pool_kernel", queue, flat_grid(queue, count), geometry,
           Layout(output.extent, output.channels / N), count, x, weight, y, choices);
  });
}

void max_pool_backward(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples,
                       const void* dy, const PoolChoice* choices, const NormBackward& norm_terms, void* dx) {
  const Shape& input = geometry.input;
  const Extent cells = cells_of(geometry);
  visit_pack(precision, pack_width(precision, input.channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * cells.volume() * (input.channels / N);
    launch(norm_terms.x != nullptr ? max_pool_backward_kernel<T, N, true> : max_pool_backward_kernel<T, N, false>,
           "max_pool_backward_kernel", queue, flat_grid(queue, count), geometry, Layout(cells, input.channels / N),
           count, dy, choices, norm_terms, Divisor(norm_terms.group_samples), dx);
  });
}

}  // namespace hpctrain::models::cuda
