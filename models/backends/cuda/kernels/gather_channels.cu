#include "models/backends/common/precision.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/gather_channels.hpp"

namespace hpctrain::models::cuda {

template <typename T>
__global__ void __launch_bounds__(block_threads)
    gather_channels_kernel(int64_t from_channels, Divisor to_channels, int64_t count, const int32_t* table, const T* x,
                           T* y) {
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    int64_t position = item;
    const int32_t source = table[to_channels.divide(position)];
    y[item] = source < 0 ? T(0.0F) : x[position * from_channels + source];
  }
}

std::unique_ptr<Operator> operator_for(const GatherChannels& step, const OperatorContext& context) {
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte*) {
    const int64_t count = pass.samples * step.positions * step.to_channels;
    visit_precision(context.options.precision, [&]<typename T>(std::type_identity<T>) {
      launch(gather_channels_kernel<T>, "gather_channels_kernel", context.queue, flat_grid(context.queue, count),
             step.from_channels, Divisor(step.to_channels), count, at.of<int32_t>(step.table), at.of<T>(step.x),
             at.of<T>(step.y));
    });
  });
}

}  // namespace hpctrain::models::cuda
