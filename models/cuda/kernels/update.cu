#include "models/cuda/kernels/pack.cuh"
#include "models/cuda/kernels/reduce.cuh"
#include "models/cuda/kernels/update.hpp"
#include "models/formulas/update.hpp"

namespace hpctrain::cuda {

inline constexpr int float_pack = 4;

/// Where the packs of `count` floats end. The few left over go to the grid's first threads, one each.
__device__ __forceinline__ int64_t packed_end(int64_t count) { return count & ~int64_t{float_pack - 1}; }

/// In doubles, since the square of a finite float need not be one.
__global__ void __launch_bounds__(block_threads) squares_kernel(int64_t count, const float* values, Sums* partials) {
  const auto square = [](double value) { return value * value; };
  double squares = 0;
#pragma unroll 2
  for (int64_t index = grid_thread() * float_pack; index < packed_end(count); index += grid_threads() * float_pack) {
    const auto pack = load<float, float_pack>(values, index);
#pragma unroll
    for (int i = 0; i < float_pack; ++i) squares += square(pack[i]);
  }
  if (const int64_t index = packed_end(count) + grid_thread(); index < count) squares += square(values[index]);
  const Sums sums = block_sum({squares, 0});
  if (threadIdx.x == 0) partials[blockIdx.x] = sums;
}

__global__ void __launch_bounds__(block_threads)
    verdict_kernel(const Sums* partials, unsigned blocks, float clip_norm, const Tally* tally, Verdict* verdict) {
  const Sums sums = sum_partials(partials, blocks);
  if (threadIdx.x == 0) judge_gradients(sums.first, clip_norm, *tally, *verdict);
}

struct UpdateOperands {
  float* weights;
  float* gradients;
  float* first_moments;
  float* second_moments;
  BFloat16* rounded_weights;
  const Rates* rates;
  const Verdict* verdict;
};

template <UpdateRule rule, int N>
__device__ __forceinline__ void update_pack(const UpdateOperands& operands, const UpdateConstants& constants,
                                            const Rates& rates, const Verdict& verdict, int64_t index) {
  if (verdict.halted == 0) {
    const auto gradients = load<float, N>(operands.gradients, index);
    auto weights = load<float, N>(operands.weights, index);
    Pack<float, N> first{};
    Pack<float, N> second{};
    if constexpr (rule != UpdateRule::plain_sgd) first = load<float, N>(operands.first_moments, index);
    if constexpr (rule == UpdateRule::adam) second = load<float, N>(operands.second_moments, index);
    Pack<BFloat16, N> rounded;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      weights.set(i, update_weight<rule>(constants, rates, weights[i], gradients[i] * verdict.gradient_scale,
                                         first.values[i], second.values[i]));
      rounded.set(i, weights[i]);
    }
    store(operands.weights, index, weights);
    if constexpr (rule != UpdateRule::plain_sgd) store(operands.first_moments, index, first);
    if constexpr (rule == UpdateRule::adam) store(operands.second_moments, index, second);
    if (operands.rounded_weights != nullptr) store(operands.rounded_weights, index, rounded);
  }
  store(operands.gradients, index, Pack<float, N>{});
}

template <UpdateRule rule>
__global__ void __launch_bounds__(block_threads)
    update_weights_kernel(int64_t count, UpdateOperands operands, UpdateConstants constants) {
  const Rates rates = *operands.rates;
  const Verdict verdict = *operands.verdict;
#pragma unroll 1
  for (int64_t index = grid_thread() * float_pack; index < packed_end(count); index += grid_threads() * float_pack) {
    update_pack<rule, float_pack>(operands, constants, rates, verdict, index);
  }
  const int64_t index = packed_end(count) + grid_thread();
  if (index < count) update_pack<rule, 1>(operands, constants, rates, verdict, index);
}

__global__ void __launch_bounds__(block_threads)
    update_running_kernel(int64_t count, float* running, float* sums, float* counts, const float* momenta,
                          const Verdict* verdict) {
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    if (verdict->halted == 0) running[i] = update_running_statistic(running[i], sums[i], counts[i], momenta[i]);
    sums[i] = 0;
    counts[i] = 0;
  }
}

void run_step(const Queue& queue, const JudgeGradients& step, const Addresses& at, Sums* partials) {
  const Grid grid = flat_grid(queue, ceil_div(step.count, 4 * float_pack), summing_blocks);
  launch(squares_kernel, "squares_kernel", queue, grid, step.count, at.of<float>(step.gradients), partials);
  launch(verdict_kernel, "verdict_kernel", queue, Grid{1, flat_grid(queue, grid.blocks).threads_x}, partials,
         grid.blocks, step.clip_norm, at.of<Tally>(step.tally), at.of<Verdict>(step.verdict));
}

void run_step(const Queue& queue, const UpdateWeights& step, const Addresses& at) {
  const UpdateOperands operands{
      at.of<float>(step.weights),        at.of<float>(step.gradients),          at.of<float>(step.first_moments),
      at.of<float>(step.second_moments), at.of<BFloat16>(step.rounded_weights), at.of<Rates>(step.rates),
      at.of<Verdict>(step.verdict)};
  visit_update_rule(update_rule(step.options), [&]<UpdateRule rule>(std::integral_constant<UpdateRule, rule>) {
    launch(update_weights_kernel<rule>, "update_weights_kernel", queue, flat_grid(queue, step.count / float_pack),
           step.count, operands, UpdateConstants(step.options));
  });
}

void run_step(const Queue& queue, const UpdateRunningStatistics& step, const Addresses& at) {
  launch(update_running_kernel, "update_running_kernel", queue, flat_grid(queue, step.count), step.count,
         at.of<float>(step.running), at.of<float>(step.sums), at.of<float>(step.counts), at.of<float>(step.momenta),
         at.of<Verdict>(step.verdict));
}

}  // namespace hpctrain::cuda
