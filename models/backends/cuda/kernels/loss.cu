#include "models/backends/cuda/kernels/loss.cuh"

namespace hpctrain::models::cuda {

__global__ void __launch_bounds__(block_threads)
    step_statistics_kernel(const LossSums* partials, unsigned blocks, StepStatistics* step_statistics) {
  LossSums sums{};
  for (unsigned i = threadIdx.x; i < blocks; i += blockDim.x) add_loss_sums(sums, partials[i]);
  sums = block_loss_sums(sums);
  if (threadIdx.x == 0) add_loss_sums(*step_statistics, sums);
}

void finish_loss(const Queue& queue, const LossOperands& operands, const Grid& grid) {
  if (grid.blocks == 1) return;
  launch(step_statistics_kernel, "step_statistics_kernel", queue, Grid{1, flat_grid(queue, grid.blocks).threads_x},
         operands.partials, grid.blocks, operands.step_statistics);
}

template <typename T>
__global__ void __launch_bounds__(block_threads, 3)
    cross_entropy_kernel(LossOperands operands, int team, CrossEntropy formula) {
  const auto weight = [&](int c) { return operands.class_weights != nullptr ? operands.class_weights[c] : 1.0F; };
  LossSums sums{};
  for_each_position<T>(operands, team, [&](const TeamPosition<T>& at) {
    const float label_weight = at.counts() ? weight(at.label) : 0;
    const float exponentials = at.exponentials();
    const float weighted = formula.smooths() ? at.sum([&](int c) { return weight(c) * at.shifted(c); }) : 0;
    if (at.reports()) {
      sums.loss += formula.loss(label_weight, at.shifted(at.label), exponentials, weighted);
      sums.divisor += label_weight;
    }
    at.add_score(sums);
    const float slice = 1 / exponentials;
    at.write_gradients(
        [&](int c) { return formula.gradient(label_weight, weight(c), at.exponential(c) * slice, c == at.label); });
  });
  report_loss(operands, sums);
}

void take_cross_entropy(const Queue& queue, const LossOperands& operands, const CrossEntropy& formula) {
  const Grid grid = grid_of_teams(queue, operands);
  visit_precision(operands.precision, [&]<typename T>(std::type_identity<T>) {
    launch(cross_entropy_kernel<T>, "cross_entropy_kernel", queue, grid, operands, team_for(operands.channels),
           formula);
  });
  finish_loss(queue, operands, grid);
}

/// Targets are aligned to no more than a float, so a thread keeps several narrow loads in flight, not one wide one.
inline constexpr int loads_in_flight = 4;

template <typename T>
__global__ void __launch_bounds__(block_threads)
    value_loss_kernel(LossOperands operands, int64_t count, LossKind kind) {
  LossSums sums{};
  int64_t counted = 0;
  for (int64_t first = grid_thread(); first < count; first += loads_in_flight * grid_threads()) {
    T outputs[loads_in_flight];
    float targets[loads_in_flight];
#pragma unroll
    for (int i = 0; i < loads_in_flight; ++i) {
      const int64_t index = min(first + i * grid_threads(), count - 1);
      outputs[i] = static_cast<const T*>(operands.output)[index];
      targets[i] = static_cast<const float*>(operands.targets)[index];
    }
#pragma unroll
    for (int i = 0; i < loads_in_flight; ++i) {
      const int64_t index = first + i * grid_threads();
      if (index >= count) break;
      ElementLoss element{};
      visit_value_loss(kind, [&](auto formula) {
        element = element_loss<decltype(formula)>(static_cast<float>(outputs[i]), targets[i]);
      });
      counted += has_target(targets[i]) ? 1 : 0;
      sums.loss += element.loss;
      sums.score += element.score;
      if (operands.doutput != nullptr) static_cast<T*>(operands.doutput)[index] = static_cast<T>(element.gradient);
    }
  }
  sums.divisor = sums.scored = static_cast<double>(counted);
  report_loss(operands, sums);
}

void take_value_loss(const Queue& queue, const LossOperands& operands, LossKind kind) {
  const int64_t count = operands.samples * operands.positions * operands.channels;
  const Grid grid = flat_grid(queue, ceil_div(count, loads_in_flight), summing_blocks);
  visit_precision(operands.precision, [&]<typename T>(std::type_identity<T>) {
    launch(value_loss_kernel<T>, "value_loss_kernel", queue, grid, operands, count, kind);
  });
  finish_loss(queue, operands, grid);
}

}  // namespace hpctrain::models::cuda
