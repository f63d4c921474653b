#include <cmath>

#include "models/backends/cuda/kernels/channel_affine.cuh"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/max_pool.hpp"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"
#include "models/backends/cuda/kernels/windows.cuh"

namespace hpctrain::models::cuda {

__device__ __forceinline__ int choice_at(const SlidingWindow& window, Place place) {
  return (place.d * static_cast<int>(window.kernel.h) + place.h) * static_cast<int>(window.kernel.w) + place.w;
}

/// A window of `side` along H and W and `depth` along D, for which the kernels are unrolled. So all of a thread's loads
/// are in flight together. A side of 0 stands for any window.
template <int window_depth, int window_side>
struct Unrolled {
  static constexpr int depth = window_depth, side = window_side, volume = depth * side * side;

  /// The backward kernel counts on a stride of 2.
  static bool suits(const SlidingWindow& window) {
    return window.kernel == Extent{depth, side, side} && window.stride == Extent{depth, 2, 2};
  }
  __device__ __forceinline__ static Place place(int number) {
    return {number / (side * side), number / side % side, number % side};
  }
};

/// The largest x * direction so far, for one pack of channels.
template <int N>
struct Maxima {
  template <typename T>
  __device__ __forceinline__ void offer(const Pack<T, N>& values, int choice, bool is_first) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool wins = is_first || (values[i] - best[i]) * direction[i] > 0 || std::isnan(values[i]);
      best[i] = wins ? values[i] : best[i];
      chosen[i] = wins ? choice : chosen[i];
    }
  }

  Pack<float, N> direction;
  float best[N] = {};
  int chosen[N] = {};
};

/// A thread takes one pack of the output.
template <typename T, int N, typename Window>
__global__ void __launch_bounds__(block_threads, 2)
    max_pool_kernel(PoolGeometry geometry, Layout packs, int64_t count, const void* x, const float* weight, void* y,
                    PoolChoice* choices) {
  const SlidingWindow& window = geometry.window;
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = packs.locate(item);
    Maxima<N> maxima{weight != nullptr ? load<float, N>(weight, at.channel * N)
                                       : pack_of<float, N>([](int) { return 1.0F; })};
    if constexpr (Window::side == 0) {
      bool is_first = true;
      for_each_place<N>(geometry, at, window.kernel, [&](int64_t index, Place place) {
        maxima.offer(load<T, N>(x, index), choice_at(window, place), is_first);
        is_first = false;
      });
    } else {
      // A place on the padding repeats its neighbour, which changes no maximum.
      const WindowOnInput region(geometry, at, window.kernel, N);
      Pack<T, N> values[Window::volume];
#pragma unroll
      for (int p = 0; p < Window::volume; ++p)
        values[p] = load<T, N>(x, region.index(region.nearest(Window::place(p))));
#pragma unroll
      for (int p = 0; p < Window::volume; ++p) {
        const Place place = region.nearest(Window::place(p));
        maxima.offer(values[p], (place.d * Window::side + place.h) * Window::side + place.w, p == 0);
      }
    }
    Pack<PoolChoice, N> places;
#pragma unroll
    for (int i = 0; i < N; ++i) places.values[i] = static_cast<PoolChoice>(maxima.chosen[i]);
    store(y, item * N, pack_of<T, N>([&](int i) { return maxima.best[i]; }));
    if (choices != nullptr) store(choices, item * N, places);
  }
}

/// A window's gradient and argmax, for one pack of channels.
template <typename T, int N>
struct WindowGradient {
  WindowGradient() = default;
  __device__ __forceinline__ WindowGradient(const PoolChoice* choices, const void* dys, int64_t index)
      : chosen(load<PoolChoice, N>(choices, index)), dy(load<T, N>(dys, index)) {}

  __device__ __forceinline__ Pack<float, N> add_to(const Pack<float, N>& sums, int place) const {
    return pack_of<float, N>([&](int i) { return chosen.values[i] == place ? sums[i] + dy[i] : sums[i]; });
  }

  Pack<PoolChoice, N> chosen{};
  Pack<T, N> dy{};
};

/// A thread takes one pack of channels of one cell. Each place gets the gradient of every window that chose it.
template <typename T, int N, typename Window, bool has_norm>
__global__ void __launch_bounds__(block_threads, 2)
    max_pool_backward_kernel(PoolGeometry geometry, Layout cells, int64_t count, const void* dy,
                             const PoolChoice* choices, NormBackward norm_terms, Divisor group_samples, void* dx) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates cell = cells.locate(item);
    NormPack<N> through_norm;
    if constexpr (has_norm) {
      int64_t group = cell.sample;
      group_samples.divide(group);
      through_norm = NormPack<N>(norm_terms, group, geometry.input.channels, cell.channel * N);
    }
    const auto x_at = [&](int64_t index) { return has_norm ? load<T, N>(norm_terms.x, index) : Pack<T, N>{}; };
    const auto write = [&](int64_t to, const Pack<float, N>& sums, const Pack<T, N>& x) {
      store(dx, to, pack_of<T, N>([&](int i) { return has_norm ? through_norm(i, sums[i], x[i]) : sums[i]; }));
    };
    if constexpr (Window::side == 0) {
      for_each_place<N>(geometry, cell, geometry.window.stride, [&](int64_t to, Place place) {
        const Pack<T, N> x = x_at(to);
        Pack<float, N> sums{};
        for_each_covering_window<N>(geometry, cell, place, [&](int64_t from, Place in_window) {
          sums = WindowGradient<T, N>(choices, dy, from).add_to(sums, choice_at(geometry.window, in_window));
        });
        write(to, sums, x);
      });
    } else {
      // Windows of three overlap, so those before the cell's own along H and W cover it too.
      using Cell = Unrolled<Window::depth, 2>;
      using Covering = Unrolled<1, Window::side - 1>;
      const Extent& outputs = geometry.output.extent;
      WindowGradient<T, N> windows[Covering::volume];
#pragma unroll
      for (int c = 0; c < Covering::volume; ++c) {
        const int64_t h = cell.h - Covering::place(c).h, w = cell.w - Covering::place(c).w;
        if (cell.d < outputs.d && h >= 0 && h < outputs.h && w >= 0 && w < outputs.w)
          windows[c] = {choices, dy, index_of(geometry.output, cell.sample, cell.d, h, w) + cell.channel * N};
      }
      const WindowOnInput region(geometry, cell, geometry.window.stride, N);
      Pack<T, N> xs[Cell::volume];
#pragma unroll
      for (int p = 0; p < Cell::volume; ++p) {
        if (region.holds(Cell::place(p))) xs[p] = x_at(region.index(Cell::place(p)));
      }
#pragma unroll
      for (int p = 0; p < Cell::volume; ++p) {
        const Place place = Cell::place(p);
        if (!region.holds(place)) continue;
        Pack<float, N> sums{};
#pragma unroll
        for (int c = 0; c < Covering::volume; ++c) {
          const int h = place.h + 2 * Covering::place(c).h, w = place.w + 2 * Covering::place(c).w;
          if (h < Window::side && w < Window::side)
            sums = windows[c].add_to(sums, (place.d * Window::side + h) * Window::side + w);
        }
        write(region.index(place), sums, xs[p]);
      }
    }
  }
}

/// Calls `function(Pack<T, N>{}, Window{})`.
template <typename Function>
static void visit_pool(Precision precision, const PoolGeometry& geometry, Function function) {
  visit_pack(precision, pack_width(precision, geometry.input.channels), [&]<typename T, int N>(Pack<T, N> pack) {
    if constexpr (N > 1) {
      if (Unrolled<1, 2>::suits(geometry.window)) return function(pack, Unrolled<1, 2>{});
      if (Unrolled<1, 3>::suits(geometry.window)) return function(pack, Unrolled<1, 3>{});
      if (Unrolled<2, 2>::suits(geometry.window)) return function(pack, Unrolled<2, 2>{});
    }
    function(pack, Unrolled<0, 0>{});
  });
}

void max_pool(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples, const void* x,
              const float* weight, void* y, PoolChoice* choices) {
  const Shape& output = geometry.output;
  visit_pool(precision, geometry, [&]<typename T, int N, typename Window>(Pack<T, N>, Window) {
    const int64_t count = samples * output.elements() / N;
    launch(max_pool_kernel<T, N, Window>, "max_pool_kernel", queue, flat_grid(queue, count), geometry,
           Layout(output.extent, output.channels / N), count, x, weight, y, choices);
  });
}

void max_pool_backward(const Queue& queue, Precision precision, const PoolGeometry& geometry, int64_t samples,
                       const void* dy, const PoolChoice* choices, const NormBackward& norm_terms, void* dx) {
  const Shape& input = geometry.input;
  const Extent cells = cells_of(geometry);
  visit_pool(precision, geometry, [&]<typename T, int N, typename Window>(Pack<T, N>, Window) {
    const int64_t count = samples * cells.volume() * (input.channels / N);
    launch(norm_terms.x != nullptr ? max_pool_backward_kernel<T, N, Window, true>
                                   : max_pool_backward_kernel<T, N, Window, false>,
           "max_pool_backward_kernel", queue, flat_grid(queue, count), geometry, Layout(cells, input.channels / N),
           count, dy, choices, norm_terms, Divisor(norm_terms.group_samples), dx);
  });
}

}  // namespace hpctrain::models::cuda
