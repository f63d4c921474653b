#pragma once

#include <cuda_runtime.h>

#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/ir/geometry.hpp"

// These helpers walk threads over pooling windows. Coordinates count channels in packs of N, and indices count
// elements.

namespace hpctrain::models::cuda {

/// For work that goes from a pool's output to its input, the padded input is cut into cells of one stride each way.
/// So each element is written once, with no atomics, and finding its windows takes no division.
inline Extent cells_of(const PoolGeometry& geometry) {
  const SlidingWindow& window = geometry.window;
  Extent cells;
  for (int axis = 0; axis < 3; ++axis) {
    cells[axis] = ceil_div(geometry.input.extent[axis] + window.padding_before[axis], window.stride[axis]);
  }
  return cells;
}

/// A position within a window or a cell.
struct Place {
  int d, h, w;
};

/// The offsets from `origin`, below `length`, that fall within an axis of `size`.
struct Overlap {
  __device__ __forceinline__ Overlap(int64_t start, int64_t length, int64_t size)
      : origin(start),
        begin(static_cast<int>(start < 0 ? -start : 0)),
        end(static_cast<int>(start + length > size ? size - start : length)) {}

  __device__ __forceinline__ bool holds(int offset) const { return offset >= begin && offset < end; }
  __device__ __forceinline__ int nearest(int offset) const { return offset < begin ? begin : min(offset, end - 1); }

  int64_t origin;
  int begin, end;
};

/// Where the window or the cell `at`, of `size`, lies on the input.
struct WindowOnInput {
  __device__ __forceinline__ WindowOnInput(const PoolGeometry& pool, const Coordinates& at, const Extent& size,
                                           int pack)
      : ds(at.d * pool.window.stride.d - pool.window.padding_before.d, size.d, pool.input.extent.d),
        hs(at.h * pool.window.stride.h - pool.window.padding_before.h, size.h, pool.input.extent.h),
        ws(at.w * pool.window.stride.w - pool.window.padding_before.w, size.w, pool.input.extent.w),
        corner(index_of(pool.input, at.sample, ds.origin, hs.origin, ws.origin) + at.channel * pack),
        w_step(pool.input.channels),
        h_step(w_step * pool.input.extent.w),
        d_step(h_step * pool.input.extent.h) {}

  __device__ __forceinline__ bool holds(Place at) const { return ds.holds(at.d) && hs.holds(at.h) && ws.holds(at.w); }
  __device__ __forceinline__ Place nearest(Place at) const {
    return {ds.nearest(at.d), hs.nearest(at.h), ws.nearest(at.w)};
  }
  __device__ __forceinline__ int64_t index(Place at) const {
    return corner + at.d * d_step + at.h * h_step + at.w * w_step;
  }

  Overlap ds, hs, ws;
  int64_t corner, w_step, h_step, d_step;
};

/// Calls `use(index in the input, place)` wherever the window or the cell `at`, of `size`, lies on the input.
template <int N, typename Use>
__device__ __forceinline__ void for_each_place(const PoolGeometry& geometry, const Coordinates& at, const Extent& size,
                                               const Use& use) {
  const WindowOnInput on(geometry, at, size, N);
  for (int d = on.ds.begin; d < on.ds.end; ++d) {
    for (int h = on.hs.begin; h < on.hs.end; ++h) {
      for (int w = on.ws.begin; w < on.ws.end; ++w) use(on.index({d, h, w}), Place{d, h, w});
    }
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

/// Calls `use(index in the output, place in the window)` for each window that covers a place of a cell.
template <int N, typename Use>
__device__ __forceinline__ void for_each_covering_window(const PoolGeometry& geometry, const Coordinates& cell,
                                                         Place place, const Use& use) {
  const Extent& kernel = geometry.window.kernel;
  const Extent& stride = geometry.window.stride;
  const Extent& outputs = geometry.output.extent;
  for (CoveringWindow d(cell.d, place.d, stride.d, outputs.d); d.within(kernel.d); d.next(stride.d)) {
    for (CoveringWindow h(cell.h, place.h, stride.h, outputs.h); h.within(kernel.h); h.next(stride.h)) {
      for (CoveringWindow w(cell.w, place.w, stride.w, outputs.w); w.within(kernel.w); w.next(stride.w)) {
        use(index_of(geometry.output, cell.sample, d.output, h.output, w.output) + cell.channel * N,
            Place{d.offset, h.offset, w.offset});
      }
    }
  }
}

}  // namespace hpctrain::models::cuda
