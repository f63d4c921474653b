#include "models/backends/common/update.hpp"
#include "models/backends/cuda/kernels/numbers.cuh"
#include "models/backends/cuda/kernels/reduce.cuh"
#include "models/backends/cuda/kernels/update.hpp"

namespace hpctrain::models::cuda {

inline constexpr int float_pack = 4;

/// Returns where the whole packs of `count` floats end. The few left over go to the grid's first threads, one each.
__device__ __forceinline__ int64_t packed_end(int64_t count) { return count & ~int64_t{float_pack - 1}; }

/// It works in double, since the square of a finite float can overflow a float.
__device__ __forceinline__ double square(double value) { return value * value; }

__global__ void __launch_bounds__(block_threads) squares_kernel(int64_t count, const float* values, Sums* partials) {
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
    clip_state_kernel(const Sums* partials, unsigned blocks, ClipAndCheckFinite step,
                      const StepStatistics* step_statistics, LossScale* loss_scale, UpdateRates* rates,
                      ClipState* clip_state) {
  const Sums sums = sum_partials(partials, blocks);
  if (threadIdx.x != 0) return;
  if (loss_scale == nullptr) return clip_and_check_finite(sums.first, step.clip_norm, *step_statistics, *clip_state);
  clip_and_rescale(sums.first, step, *step_statistics, *loss_scale, *rates, *clip_state);
}

struct UpdateOperands {
  float* weights;
  float* gradients;
  float* first_moments;
  float* second_moments;
  AnyFloatArray rounded_weights;
  const UpdateRates* rates;
  const ClipState* clip_state;
  const uint8_t* decays;
};

template <int N>
__device__ __forceinline__ void store_weights(const UpdateOperands& operands, int64_t index,
                                              const Pack<float, N>& weights) {
  store(operands.weights, index, weights);
  if (operands.rounded_weights.data == nullptr) return;
  store_rounded<N>(operands.rounded_weights, index, [&](int i) { return weights[i]; });
}

template <UpdateRule rule, int N>
__device__ __forceinline__ void update_pack(const UpdateOperands& operands, const UpdateConstants& constants,
                                            const UpdateRates& rates, const ClipState& clip_state, int64_t index) {
  if (applies_update(clip_state)) {
    const auto gradients = load<float, N>(operands.gradients, index);
    auto weights = load<float, N>(operands.weights, index);
    Pack<float, N> first{};
    Pack<float, N> second{};
    if constexpr (rule != UpdateRule::plain_sgd) first = load<float, N>(operands.first_moments, index);
    if constexpr (rule == UpdateRule::adam) second = load<float, N>(operands.second_moments, index);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float direction =
          update_direction<rule>(constants, rates, decaying(weights[i], operands.decays, index + i),
                                 gradients[i] * clip_state.gradient_scale, first.values[i], second.values[i]);
      weights.set(i, weights[i] - rates.lr * direction);
    }
    store_weights(operands, index, weights);
    if constexpr (rule != UpdateRule::plain_sgd) store(operands.first_moments, index, first);
    if constexpr (rule == UpdateRule::adam) store(operands.second_moments, index, second);
  }
  store(operands.gradients, index, Pack<float, N>{});
}

template <UpdateRule rule>
__global__ void __launch_bounds__(block_threads)
    update_weights_kernel(int64_t count, UpdateOperands operands, UpdateConstants constants) {
  const UpdateRates rates = *operands.rates;
  const ClipState clip_state = *operands.clip_state;
#pragma unroll 1
  for (int64_t index = grid_thread() * float_pack; index < packed_end(count); index += grid_threads() * float_pack) {
    update_pack<rule, float_pack>(operands, constants, rates, clip_state, index);
  }
  const int64_t index = packed_end(count) + grid_thread();
  if (index < count) update_pack<rule, 1>(operands, constants, rates, clip_state, index);
}

/// LAMB's first half runs a block for each chunk of the weights. It updates the moments, overwrites the gradients with
/// Adam's update directions, and sums the squares of each piece's weights and directions.
__global__ void __launch_bounds__(block_threads)
    lamb_directions_kernel(int64_t count, UpdateOperands operands, UpdateConstants constants, TensorPieces pieces,
                           Sums* partials) {
  const UpdateRates rates = *operands.rates;
  const ClipState clip_state = *operands.clip_state;
  if (!applies_update(clip_state)) return;
  for (int64_t at = blockIdx.x * pieces.chunk; at < min(count, (blockIdx.x + 1) * pieces.chunk);) {
    const auto piece = pieces.at(at);
    Sums squares{};
#pragma unroll 1
    for (int64_t index = at + threadIdx.x * float_pack; index < piece.end; index += blockDim.x * float_pack) {
      const auto weights = load<float, float_pack>(operands.weights, index);
      auto values = load<float, float_pack>(operands.gradients, index);
      auto first = load<float, float_pack>(operands.first_moments, index);
      auto second = load<float, float_pack>(operands.second_moments, index);
#pragma unroll
      for (int i = 0; i < float_pack; ++i) {
        values.set(i, update_direction<UpdateRule::adam>(
                          constants, rates, decaying(weights[i], operands.decays, index + i),
                          values[i] * clip_state.gradient_scale, first.values[i], second.values[i]));
        add(squares, {square(weights[i]), square(values[i])});
      }
      store(operands.gradients, index, values);
      store(operands.first_moments, index, first);
      store(operands.second_moments, index, second);
    }
    squares = block_sum(squares);
    if (threadIdx.x == 0) partials[piece.slot] = squares;
    __syncthreads();
    at = piece.end;
  }
}

/// LAMB's second half applies the update. Each block adds up its tensors' partial sums for itself, which costs less
/// than another launch.
__global__ void __launch_bounds__(block_threads)
    lamb_apply_kernel(int64_t count, UpdateOperands operands, TensorPieces pieces, const Sums* partials) {
  __shared__ float tensor_rate;
  const bool applies = applies_update(*operands.clip_state);
  for (int64_t at = blockIdx.x * pieces.chunk; at < min(count, (blockIdx.x + 1) * pieces.chunk);) {
    const auto piece = pieces.at(at);
    const int64_t first_slot = pieces.first_slot(piece.tensor);
    const Sums squares = sum_partials(partials + first_slot, pieces.last_slot(piece.tensor) + 1 - first_slot);
    if (threadIdx.x == 0) tensor_rate = lamb_rate(*operands.rates, squares.first, squares.second);
    __syncthreads();
    const float rate = tensor_rate;
    for (int64_t index = at + threadIdx.x * float_pack; index < piece.end; index += blockDim.x * float_pack) {
      if (applies) {
        const auto directions = load<float, float_pack>(operands.gradients, index);
        auto weights = load<float, float_pack>(operands.weights, index);
#pragma unroll
        for (int i = 0; i < float_pack; ++i) weights.set(i, weights[i] - rate * directions[i]);
        store_weights(operands, index, weights);
      }
      store(operands.gradients, index, Pack<float, float_pack>{});
    }
    at = piece.end;
  }
}

__global__ void __launch_bounds__(block_threads)
    update_running_kernel(int64_t count, float* running, float* sums, float* counts, const float* momenta,
                          const ClipState* clip_state) {
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    if (applies_update(*clip_state)) running[i] = update_running_statistic(running[i], sums[i], counts[i], momenta[i]);
    sums[i] = 0;
    counts[i] = 0;
  }
}

/// Tensors are padded to whole packs.
__global__ void __launch_bounds__(block_threads)
    average_weights_kernel(int64_t count, const float* weights, UpdateOperands average) {
  if (average.clip_state->halted != 0) return;
  const UpdateRates rates = *average.rates;
#pragma unroll 1
  for (int64_t index = grid_thread() * float_pack; index < count; index += grid_threads() * float_pack) {
    const auto present = load<float, float_pack>(weights, index);
    auto values = load<float, float_pack>(average.weights, index);
#pragma unroll
    for (int i = 0; i < float_pack; ++i) values.set(i, update_average(values[i], present[i], rates));
    store_weights(average, index, values);
  }
}

/// Each rank computes these norms for itself, and all must get the same bits, or their weights drift apart. So the
/// grid, which sets the order of the reduction, is that of an H100 on any card.
inline constexpr Queue norm_layout{.multiprocessors = 132};

size_t clip_scratch_bytes() { return flat_partials_bytes(norm_layout); }

void run_step(const Queue& queue, const ClipAndCheckFinite& step, const Addresses& at, Sums* partials) {
  const Grid grid = flat_grid(norm_layout, ceil_div(step.count, 4 * float_pack), summing_blocks);
  launch(squares_kernel, "squares_kernel", queue, grid, step.count, at.of<float>(step.gradients), partials);
  launch(clip_state_kernel, "clip_state_kernel", queue, Grid{1, flat_grid(queue, grid.blocks).threads_x}, partials,
         grid.blocks, step, at.of<StepStatistics>(step.step_statistics), at.of<LossScale>(step.loss_scale),
         at.of<UpdateRates>(step.rates), at.of<ClipState>(step.clip_state));
}

size_t update_scratch_bytes(const UpdateWeights& step) {
  return step.options.kind == OptimizerKind::lamb ? flat_partials_bytes(norm_layout) + step.tensors * sizeof(Sums) : 0;
}

void run_step(const Queue& queue, Precision precision, const UpdateWeights& step, const Addresses& at, Sums* scratch) {
  const UpdateOperands operands{at.of<float>(step.weights),
                                at.of<float>(step.gradients),
                                at.of<float>(step.first_moments),
                                at.of<float>(step.second_moments),
                                {at.of<void>(step.rounded_weights), Element::activation, precision},
                                at.of<UpdateRates>(step.rates),
                                at.of<ClipState>(step.clip_state),
                                at.of<uint8_t>(step.decays)};
  if (step.options.kind == OptimizerKind::lamb) {
    const Grid grid = flat_grid(norm_layout, step.count / float_pack, summing_blocks);
    const TensorPieces pieces{at.of<int64_t>(step.tensor_starts), step.tensors,
                              round_up(ceil_div(step.count, grid.blocks), warp_threads * float_pack)};
    launch(lamb_directions_kernel, "lamb_directions_kernel", queue, grid, step.count, operands,
           UpdateConstants(step.options), pieces, scratch);
    launch(lamb_apply_kernel, "lamb_apply_kernel", queue, grid, step.count, operands, pieces, scratch);
    return;
  }
  visit_update_rule(update_rule(step.options), [&]<UpdateRule rule>(std::integral_constant<UpdateRule, rule>) {
    launch(update_weights_kernel<rule>, "update_weights_kernel", queue, flat_grid(queue, step.count / float_pack),
           step.count, operands, UpdateConstants(step.options));
  });
}

void run_step(const Queue& queue, Precision precision, const AverageWeights& step, const Addresses& at) {
  UpdateOperands average{};
  average.weights = at.of<float>(step.average);
  average.rounded_weights = {at.of<void>(step.rounded_average), Element::activation, precision};
  average.rates = at.of<UpdateRates>(step.rates);
  average.clip_state = at.of<ClipState>(step.clip_state);
  launch(average_weights_kernel, "average_weights_kernel", queue, flat_grid(queue, step.count / float_pack), step.count,
         at.of<float>(step.weights), average);
}

void run_step(const Queue& queue, const UpdateRunningStatistics& step, const Addresses& at) {
  launch(update_running_kernel, "update_running_kernel", queue, flat_grid(queue, step.count), step.count,
         at.of<float>(step.running), at.of<float>(step.sums), at.of<float>(step.counts), at.of<float>(step.momenta),
         at.of<ClipState>(step.clip_state));
}

}  // namespace hpctrain::models::cuda
