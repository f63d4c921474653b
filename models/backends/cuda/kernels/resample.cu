#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/resample.hpp"

namespace hpctrain::models::cuda {

template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    resample_kernel(int64_t sources, Divisor rows, Divisor packs, int64_t count, const int32_t* starts, const void* x,
                    void* y) {
  const auto* taps = reinterpret_cast<const Taps::Tap*>(starts + rows.value() + 1);
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    int64_t matrix = item;
    const int64_t pack = packs.divide(matrix), row = rows.divide(matrix);
    float sums[N] = {};
#pragma unroll 2
    for (int32_t tap = starts[row], end = starts[row + 1]; tap < end; ++tap) {
      const Pack<T, N> values = load<T, N>(x, ((matrix * sources + taps[tap].source) * packs.value() + pack) * N);
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] += taps[tap].weight * values[i];
    }
    store(y, item * N, pack_of<T, N>([&](int i) { return sums[i]; }));
  }
}

std::unique_ptr<Operator> operator_for(const Resample& step, const OperatorContext& context) {
  const Precision precision = precision_of(step.element, context.options.precision);
  return as_operator(0, [=, queue = context.queue](const Pass& pass, const Addresses& at, std::byte*) {
    const int64_t outer = step.around.outer.length({pass.samples}), inner = step.around.inner.length({pass.samples});
    visit_pack(precision, pack_width(precision, inner), [&]<typename T, int N>(Pack<T, N>) {
      const int64_t count = outer * step.rows * (inner / N);
      launch(resample_kernel<T, N>, "resample_kernel", queue, flat_grid(queue, count), step.sources, Divisor(step.rows),
             Divisor(inner / N), count, at.of<int32_t>(step.table), at.of<void>(step.x), at.of<void>(step.y));
    });
  });
}

}  // namespace hpctrain::models::cuda
