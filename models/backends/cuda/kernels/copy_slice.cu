#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/concat.hpp"

namespace hpctrain::models::cuda {

template <typename T, int N>
__global__ void __launch_bounds__(block_threads)
    copy_slice_kernel(CopySlice::Runs runs, Divisor packs, int64_t count, const void* from, void* to) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    int64_t row = item;
    const int64_t column = packs.divide(row) * N;
    Pack<T, N> pack{};
    if (from != nullptr) pack = load<T, N>(from, row * runs.from_pitch + runs.from_start + column);
    store(to, row * runs.to_pitch + runs.to_start + column, pack);
  }
}

std::unique_ptr<Operator> operator_for(const CopySlice& step, const OperatorContext& context) {
  const Precision precision = precision_of(step.element, context.options.precision);
  return as_operator(0, [=, queue = context.queue](const Pass& pass, const Addresses& at, std::byte*) {
    const CopySlice::Runs runs = step.runs({pass.samples});
    const int width =
        pack_width(precision, runs.length | runs.from_pitch | runs.from_start | runs.to_pitch | runs.to_start);
    visit_pack(precision, width, [&]<typename T, int N>(Pack<T, N>) {
      const int64_t count = runs.rows * (runs.length / N);
      launch(copy_slice_kernel<T, N>, "copy_slice_kernel", queue, flat_grid(queue, count), runs,
             Divisor(runs.length / N), count, at.of<void>(step.from), at.of<void>(step.to));
    });
  });
}

}  // namespace hpctrain::models::cuda
