#pragma once

#include "models/backends/common/loss.hpp"
#include "models/backends/cuda/kernels/grid.hpp"
#include "models/ops/loss.hpp"

namespace hpctrain::models::cuda {

/// A pass of a Loss, and where its buffers are.
struct LossOperands {
  Precision precision;
  int64_t samples, positions;
  int64_t channels;
  const void* output;
  const void* targets;
  const float* class_weights;  ///< may be null
  void* doutput;               ///< may be null
  StepStatistics* step_statistics;
  LossSums* partials;  ///< scratch memory of `loss_partials_bytes`
};

inline size_t loss_partials_bytes(const Queue& queue) {
  return sizeof(LossSums) * queue.multiprocessors * summing_blocks;
}

void take_value_loss(const Queue& queue, const LossOperands& operands, LossKind kind);
void take_cross_entropy(const Queue& queue, const LossOperands& operands, const CrossEntropy& formula);
void take_weighted_loss(const Queue& queue, const LossOperands& operands, const Loss& step, const Addresses& at);

size_t dice_scratch_bytes(const Queue& queue, const Shape& shape, int64_t samples);
void take_dice(const Queue& queue, const LossOperands& operands, void* scratch);

void count_classes(const Queue& queue, const LossOperands& operands, const ClassCounts& counts);

/// Adds the partial results of a `grid` that called `report_loss` to the step statistics.
void finish_loss(const Queue& queue, const LossOperands& operands, const Grid& grid);

}  // namespace hpctrain::models::cuda
