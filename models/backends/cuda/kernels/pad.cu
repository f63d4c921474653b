#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/pad.hpp"

namespace hpctrain::models::cuda {

template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    pad_kernel(Padding padding, Layout packs, int64_t count, const void* x, void* y) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = packs.locate(item);
    Pack<T, N> values{};
    if (const int64_t source = padding.source(at.d, at.h, at.w); source >= 0)
      values = load<T, N>(x, at.sample * padding.plain.elements() + source * padding.plain.channels + at.channel * N);
    store(y, item * N, values);
  }
}

template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    pad_backward_kernel(Padding padding, Layout packs, int64_t count, const void* dy, void* dx) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = packs.locate(item);
    const int64_t start = at.sample * padding.padded.elements() + at.channel * N;
    float sums[N] = {};
    padding.for_each_copy(at.d, at.h, at.w, [&](int64_t position) {
      const auto terms = load<T, N>(dy, start + position * padding.padded.channels);
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] += terms[i];
    });
    store(dx, item * N, pack_of<T, N>([&](int i) { return sums[i]; }));
  }
}

std::unique_ptr<Operator> operator_for(const PadForward& step, const OperatorContext& context) {
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const Shape& to = step.padding.padded;
    const Precision precision = context.options.precision;
    visit_pack(precision, pack_width(precision, to.channels), [&]<typename T, int N>(Pack<T, N>) {
      const int64_t count = pass.samples * to.elements() / N;
      launch(pad_kernel<T, N>, "pad_kernel", context.queue, flat_grid(context.queue, count), step.padding,
             Layout(to.extent, to.channels / N), count, at.of<void>(step.x), at.of<void>(step.y));
    });
  });
}

std::unique_ptr<Operator> operator_for(const PadBackward& step, const OperatorContext& context) {
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const Shape& to = step.padding.plain;
    const Precision precision = context.options.precision;
    visit_pack(precision, pack_width(precision, to.channels), [&]<typename T, int N>(Pack<T, N>) {
      const int64_t count = pass.samples * to.elements() / N;
      launch(pad_backward_kernel<T, N>, "pad_backward_kernel", context.queue, flat_grid(context.queue, count),
             step.padding, Layout(to.extent, to.channels / N), count, at.of<void>(step.dy), at.of<void>(step.dx));
    });
  });
}

}  // namespace hpctrain::models::cuda
