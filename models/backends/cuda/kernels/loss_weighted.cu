#include "models/backends/common/weighted_loss.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/loss.cuh"

namespace hpctrain::models::cuda {

template <typename T>
__global__ void __launch_bounds__(block_threads)
    weighted_values_kernel(LossOperands operands, WeightedLoss<T> loss, Divisor channels, int64_t count) {
  LossSums sums{};
  for (int64_t index = grid_thread(); index < count; index += grid_threads()) {
    int64_t position = index;
    const int64_t channel = channels.divide(position);
    const float weight = loss.weight_of(loss.weights_at(position), channel);
    visit_value_loss(loss.kind,
                     [&](auto formula) { loss.template add_element<decltype(formula)>(index, channel, weight, sums); });
  }
  report_loss(operands, sums);
}

template <typename T>
__global__ void __launch_bounds__(block_threads, 3)
    weighted_cross_entropy_kernel(LossOperands operands, WeightedLoss<T> loss, int64_t count) {
  LossSums sums{};
  for (int64_t position = grid_thread(); position < count; position += grid_threads())
    loss.add_position(position, sums);
  report_loss(operands, sums);
}

void take_weighted_loss(const Queue& queue, const LossOperands& operands, const Loss& step, const Addresses& at) {
  const bool on_classes = step.options.kind == LossKind::cross_entropy;
  const int64_t count = operands.samples * operands.positions * (on_classes ? 1 : operands.channels);
  const Grid grid = flat_grid(queue, count, summing_blocks);
  visit_precision(operands.precision, [&]<typename T>(std::type_identity<T>) {
    const WeightedLoss<T> loss = bind_weighted_loss<T>(step, at);
    if (on_classes) {
      launch(weighted_cross_entropy_kernel<T>, "weighted_cross_entropy_kernel", queue, grid, operands, loss, count);
    } else {
      launch(weighted_values_kernel<T>, "weighted_values_kernel", queue, grid, operands, loss,
             Divisor(operands.channels), count);
    }
  });
  finish_loss(queue, operands, grid);
}

}  // namespace hpctrain::models::cuda
