#include <cmath>

#include "models/cuda/kernels/indexing.hpp"
#include "models/cuda/kernels/launch.cuh"
#include "models/cuda/kernels/max_pool.hpp"
#include "models/cuda/kernels/pack.cuh"
#include "models/cuda/kernels/tiling.hpp"

namespace hpctrain::cuda {

/// The offsets from `origin`, below `length`, that fall within an axis of `size`.
struct Overlap {
  __device__ __forceinline__ Overlap(int64_t start, int64_t length, int64_t size)
      : origin(start),
        begin(static_cast<int>(start < 0 ? -start : 0)),
        end(static_cast<int>(start + length > size ? size - start : length)) {}

  int64_t origin;
  int begin, end;
};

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

/// Along one axis, the windows that cover a place in a cell, from the last to the first: each is one output earlier,
/// and has the place one stride further in.
struct CoveringWindow {
  __device__ __forceinline__ CoveringWindow(int64_t cell, int place, int64_t stride, int64_t outputs)
      : output(cell < outputs ? cell : outputs - 1), offset(static_cast<int>(place + (cell - output) * stride)) {}

  __device__ __forceinline__ bool within(int64_t kernel) const {
    return output >= 0 && offset < static_cast<int>(kernel);
  }
  __device__ __forceinline__ void next(int64_t stride) {
    --output;
    offset += static_cast<int>(stride);
  }

  int64_t output;
  int offset;
};

/// The gradient of place (d, h, w) of a cell: that of every window that chose it.
template <typename T, int N>
__device__ __forceinline__ Pack<T, N> gather_chosen(const PoolGeometry& geometry, const Coordinates& cell, int d, int h,
                                                    int w, const void* dy, const PoolChoice* choices) {
  const Extent& kernel = geometry.window.kernel;
  const Extent& stride = geometry.window.stride;
  const Extent& outputs = geometry.output.extent;
  float sums[N] = {};
  for (CoveringWindow wd(cell.d, d, stride.d, outputs.d); wd.within(kernel.d); wd.next(stride.d)) {
    for (CoveringWindow wh(cell.h, h, stride.h, outputs.h); wh.within(kernel.h); wh.next(stride.h)) {
      for (CoveringWindow ww(cell.w, w, stride.w, outputs.w); ww.within(kernel.w); ww.next(stride.w)) {
        const int64_t index =
            index_of(geometry.output, cell.sample, wd.output, wh.output, ww.output) + cell.channel * N;
        const auto chosen = load<PoolChoice, N>(choices, index);
        const auto gradient = load<T, N>(dy, index);
        const int here = choice_at(geometry.window, wd.offset, wh.offset, ww.offset);
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] += chosen.values[i] == here ? gradient[i] : 0.0F;
      }
    }
  }
  Pack<T, N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result.set(i, sums[i]);
  return result;
}

/// The padded input is cut into cells of one stride each way, and a thread takes one pack of channels of one cell.
/// So each element is written once, with no atomics, and finding its windows takes no division.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    undo_max_pool_kernel(PoolGeometry geometry, Layout cells, int64_t count, const void* dy, const PoolChoice* choices,
                         void* dx) {
  const Window& window = geometry.window;
  const Shape& input = geometry.input;
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates cell = cells.locate(item);
    const Overlap ds(cell.d * window.stride.d - window.padding_before.d, window.stride.d, input.extent.d);
    const Overlap hs(cell.h * window.stride.h - window.padding_before.h, window.stride.h, input.extent.h);
    const Overlap ws(cell.w * window.stride.w - window.padding_before.w, window.stride.w, input.extent.w);
    for (int d = ds.begin; d < ds.end; ++d) {
      for (int h = hs.begin; h < hs.end; ++h) {
        const int64_t row = index_of(input, cell.sample, ds.origin + d, hs.origin + h, ws.origin) + cell.channel * N;
        for (int w = ws.begin; w < ws.end; ++w) {
          store(dx, row + w * input.channels, gather_chosen<T, N>(geometry, cell, d, h, w, dy, choices));
        }
      }
    }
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
  Extent cells;
  for (int axis = 0; axis < 3; ++axis) {
    cells[axis] = ceil_div(input.extent[axis] + geometry.window.padding_before[axis], geometry.window.stride[axis]);
  }
  visit_pack(precision, pack_width(precision, input.channels), [&]<typename T, int N>(Pack<T, N>) {
    const int64_t count = samples * cells.volume() * (input.channels / N);
    launch(undo_max_pool_kernel<T, N>, "undo_max_pool_kernel", queue, flat_grid(queue, count), geometry,
           Layout(cells, input.channels / N), count, dy, choices, dx);
  });
}

}  // namespace hpctrain::cuda
