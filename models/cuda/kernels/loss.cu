#include <bit>
#include <cmath>

#include "models/cuda/kernels/loss.hpp"
#include "models/cuda/kernels/reduce.cuh"
#include "models/formulas/precision.hpp"

namespace hpctrain::cuda {

/// `sums` are the loss and the score of `count` terms.
__device__ __forceinline__ void add_to_tally(Tally& tally, const Sums& sums, int64_t count) {
  tally.loss += sums.first;
  tally.divisor += static_cast<double>(count);
  tally.score += sums.second;
  tally.scored += static_cast<double>(count);
}

/// A lone block writes the tally itself, which saves small models a launch.
__device__ __forceinline__ void report_loss(const LossOperands& operands, const Sums& of_thread, int64_t count) {
  const Sums sums = block_sum(of_thread);
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) {
    add_to_tally(*operands.tally, sums, count);
  } else {
    operands.partials[blockIdx.x] = sums;
  }
}

__global__ void __launch_bounds__(block_threads) tally_kernel(LossOperands operands, unsigned blocks, int64_t count) {
  const Sums sums = sum_partials(operands.partials, blocks);
  if (threadIdx.x == 0) add_to_tally(*operands.tally, sums, count);
}

struct Prediction {
  float logit;
  int label;
};

/// The first largest of a row's logits, of which this thread reads every `team`-th from `member` on.
template <typename T>
__device__ __forceinline__ Prediction predict(const T* logits, int classes, int member, int team) {
  Prediction best{-INFINITY, member};
  for (int label = member; label < classes; label += team) {
    const auto logit = static_cast<float>(logits[label]);
    if (logit > best.logit) best = {logit, label};
  }
  for (int distance = team / 2; distance > 0; distance /= 2) {
    const Prediction other{__shfl_xor_sync(whole_warp, best.logit, distance),
                           __shfl_xor_sync(whole_warp, best.label, distance)};
    if (other.logit > best.logit || (other.logit == best.logit && other.label < best.label)) best = other;
  }
  return best;
}

/// A team of threads takes each row of logits.
template <typename T>
__global__ void __launch_bounds__(block_threads)
    cross_entropy_kernel(LossOperands operands, int64_t rows, int classes, int team, float smoothing) {
  const int member = threadIdx.x % team;
  const int64_t teams = blockDim.x / team;
  const float floor = smoothing / static_cast<float>(classes);
  Sums sums{};
  for (int64_t first = blockIdx.x * teams; first < rows; first += gridDim.x * teams) {
    // A team past the end repeats the last row and drops the result, because shuffles need the whole warp.
    const int64_t wanted = first + threadIdx.x / team;
    const int64_t row = wanted < rows ? wanted : rows - 1;
    const T* logits = static_cast<const T*>(operands.output) + row * classes;
    const Prediction best = predict(logits, classes, member, team);
    const auto shifted = [&](int label) { return static_cast<float>(logits[label]) - best.logit; };
    float exponentials = 0;
    float logit_sum = 0;
    for (int label = member; label < classes; label += team) {
      exponentials += std::exp(shifted(label));
      logit_sum += shifted(label);
    }
    exponentials = team_sum(exponentials, team);
    // Without smoothing, a logit of minus infinity for a wrong class costs nothing.
    const float smoothed = smoothing > 0 ? floor * team_sum(logit_sum, team) : 0;
    if (wanted >= rows) continue;

    const int target = static_cast<const int32_t*>(operands.targets)[row];
    if (member == 0) {
      sums.first += std::log(exponentials) - (1 - smoothing) * shifted(target) - smoothed;
      sums.second += best.label == target ? 1 : 0;
    }
    if (operands.doutput == nullptr) continue;
    T* gradients = static_cast<T*>(operands.doutput) + row * classes;
    for (int label = member; label < classes; label += team) {
      const float expected = label == target ? 1 - smoothing + floor : floor;
      gradients[label] = static_cast<T>(std::exp(shifted(label)) / exponentials - expected);
    }
  }
  report_loss(operands, sums, rows);
}

template <typename T>
__global__ void __launch_bounds__(block_threads) squared_error_kernel(LossOperands operands, int64_t count) {
  Sums sums{};
  for (int64_t index = grid_thread(); index < count; index += grid_threads()) {
    const float error = static_cast<float>(static_cast<const T*>(operands.output)[index]) -
                        static_cast<const float*>(operands.targets)[index];
    sums.first += static_cast<double>(error) * error;
    sums.second += std::fabs(error);
    if (operands.doutput != nullptr) static_cast<T*>(operands.doutput)[index] = static_cast<T>(2 * error);
  }
  report_loss(operands, sums, count);
}

void take_loss(const Queue& queue, Precision precision, const Loss& step, int64_t samples,
               const LossOperands& operands) {
  const bool labels = step.options.kind == LossKind::cross_entropy;
  const int64_t count = samples * (labels ? step.shape.positions() : step.shape.elements());
  const auto classes = static_cast<int>(step.shape.channels);
  const int team = labels ? std::bit_floor<unsigned>(std::clamp(classes / 4, 1, warp_threads)) : 1;
  const Grid grid = flat_grid(queue, count * team, summing_blocks);
  visit_precision(precision, [&]<typename T>(std::type_identity<T>) {
    if (labels) {
      launch(cross_entropy_kernel<T>, "cross_entropy_kernel", queue, grid, operands, count, classes, team,
             static_cast<float>(step.options.label_smoothing));
    } else {
      launch(squared_error_kernel<T>, "squared_error_kernel", queue, grid, operands, count);
    }
  });
  if (grid.blocks == 1) return;
  launch(tally_kernel, "tally_kernel", queue, Grid{1, flat_grid(queue, grid.blocks).threads_x}, operands, grid.blocks,
         count);
}

}  // namespace hpctrain::cuda
