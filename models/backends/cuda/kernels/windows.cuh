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

  int64_t origin;
  int begin, end;
};

/// Calls `use(index in the input, place)` wherever the window or the cell `at`, of `size`, lies on the input.
template <int N, typename Use>
__device__ __forceinline__ void for_each_place(const PoolGeometry& geometry, const Coordinates& at, const Extent& size,
                                               const Use& use) {
  const SlidingWindow& window = geometry.window;
  const Shape& input = geometry.input;
  const Overlap ds(at.d * window.stride.d - window.padding_before.d, size.d, input.extent.d);
  const Overlap hs(at.h * window.stride.h - window.padding_before.h, size.h, input.extent.h);
  const Overlap ws(at.w * window.stride.w - window.padding_before.w, size.w, input.extent.w);
  for (int d = ds.begin; d < ds.end; ++d) {
    for (int h = hs.begin; h < hs.end; ++h) {
      const int64_t row = index_of(input, at.sample, ds.origin + d, hs.origin + h, ws.origin) + at.channel * N;
      for (int w = ws.begin; w < ws.end; ++w) use(row + w * input.channels, Place{d, h, w});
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
