#pragma once

#include <bit>
#include <cmath>

#include "models/backends/common/precision.hpp"
#include "models/backends/cuda/kernels/loss.hpp"
#include "models/backends/cuda/kernels/reduce.cuh"

// What the kernels of the losses share. Every thread of a block must call these functions together.

namespace hpctrain::models::cuda {

/// Gives thread 0 the sums over the block.
__device__ __forceinline__ LossSums block_loss_sums(const LossSums& sums) {
  const Sums mean = block_sum(Sums{sums.loss, sums.divisor});
  __syncthreads();
  const Sums metric = block_sum(Sums{sums.score, sums.scored});
  return {mean.first, mean.second, metric.first, metric.second};
}

/// A lone block writes the step statistics itself, which saves small models a launch.
__device__ __forceinline__ void report_loss(const LossOperands& operands, const LossSums& of_thread) {
  const LossSums sums = block_loss_sums(of_thread);
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) {
    add_loss_sums(*operands.step_statistics, sums);
  } else {
    operands.partials[blockIdx.x] = sums;
  }
}

/// How many neighbouring threads share a position's logits, from one to a block. Each has `member_classes` of them at
/// most, until the block is full.
inline constexpr int member_classes = 4;
inline int team_for(int64_t classes) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(ceil_div(classes, member_classes), block_threads)));
}

inline Grid grid_of_teams(const Queue& queue, const LossOperands& operands) {
  return flat_grid(queue, operands.samples * operands.positions * team_for(operands.channels), summing_blocks);
}

struct Prediction {
  float logit;
  int label;
};

__device__ __forceinline__ float exchanged(float value, int distance) {
  return __shfl_xor_sync(whole_warp, value, distance);
}
__device__ __forceinline__ Prediction exchanged(const Prediction& value, int distance) {
  return {__shfl_xor_sync(whole_warp, value.logit, distance), __shfl_xor_sync(whole_warp, value.label, distance)};
}

__device__ __forceinline__ float merged(float a, float b) { return a + b; }
__device__ __forceinline__ Prediction merged(const Prediction& a, const Prediction& b) {
  return b.logit > a.logit || (b.logit == a.logit && b.label < a.label) ? b : a;
}

/// Gives each member of a team the sum of their floats, or the best of their predictions.
template <typename Value>
__device__ __forceinline__ Value merge_team(Value value, int team) {
  for (int distance = min(team, warp_threads) / 2; distance > 0; distance /= 2) {
    value = merged(value, exchanged(value, distance));
  }
  if (team <= warp_threads) return value;
  __shared__ Value of_warp[block_threads / warp_threads];
  if (threadIdx.x % warp_threads == 0) of_warp[threadIdx.x / warp_threads] = value;
  __syncthreads();
  const Value* warps = of_warp + (threadIdx.x & -team) / warp_threads;
  value = warps[0];
  for (int warp = 1; warp < team / warp_threads; ++warp) value = merged(value, warps[warp]);
  __syncthreads();
  return value;
}

/// One member's view of its team's position, of whose classes it takes every `team`-th from `member` on. A team past
/// the `end` repeats the last position as an ignored one, because the others need it to keep in step.
template <typename T>
struct TeamPosition {
  /// The block's teams take the positions from `first` on.
  __device__ __forceinline__ TeamPosition(const LossOperands& operands, int team_size, int64_t first, int64_t end)
      : classes(operands.channels), team(team_size), member(threadIdx.x & (team - 1)) {
    const int64_t wanted = first + threadIdx.x / team;
    index = wanted < end ? wanted : end - 1;
    label = wanted < end ? static_cast<const int32_t*>(operands.targets)[index] : ignored_label;
    logits = static_cast<const T*>(operands.output) + index * classes;
    gradients = wanted < end && operands.doutput ? static_cast<T*>(operands.doutput) + index * classes : nullptr;
    best = {-INFINITY, member};
    for (int c = member; c < classes; c += team) {
      const auto logit = static_cast<float>(logits[c]);
      if (logit > best.logit) best = {logit, c};
    }
    best = merge_team(best, team);
  }

  __device__ __forceinline__ bool counts() const { return label != ignored_label; }
  /// True for one member of a team whose position counts.
  __device__ __forceinline__ bool reports() const { return member == 0 && counts(); }
  __device__ __forceinline__ float shifted(int c) const { return static_cast<float>(logits[c]) - best.logit; }
  __device__ __forceinline__ float exponential(int c) const { return std::exp(shifted(c)); }

  template <typename Term>
  __device__ __forceinline__ float sum(const Term& term) const {
    float total = 0;
    for (int c = member; c < classes; c += team) total += term(c);
    return merge_team(total, team);
  }
  __device__ __forceinline__ float exponentials() const {
    return sum([&](int c) { return exponential(c); });
  }

  __device__ __forceinline__ void add_score(LossSums& sums) const {
    if (!reports()) return;
    sums.score += best.label == label ? 1 : 0;
    sums.scored += 1;
  }

  template <typename Gradient>
  __device__ __forceinline__ void write_gradients(const Gradient& gradient) const {
    if (gradients == nullptr) return;
    for (int c = member; c < classes; c += team) gradients[c] = static_cast<T>(counts() ? gradient(c) : 0.0F);
  }

  int classes, team, member;
  int64_t index;
  int label;
  const T* logits;
  T* gradients;
  Prediction best;  ///< the first largest logit
};

/// Shares all of a pass's positions out among the grid's teams.
template <typename T, typename Visit>
__device__ __forceinline__ void for_each_position(const LossOperands& operands, int team, const Visit& visit) {
  const int64_t end = operands.samples * operands.positions;
  const int64_t teams = blockDim.x / team;
  for (int64_t first = blockIdx.x * teams; first < end; first += gridDim.x * teams) {
    visit(TeamPosition<T>(operands, team, first, end));
  }
}

}  // namespace hpctrain::models::cuda
