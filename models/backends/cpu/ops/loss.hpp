#pragma once

#include "models/backends/common/loss.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/loss.hpp"

namespace hpctrain::models::cpu {

/// The operator of cross entropy or dice.
OperatorPointer label_loss_operator(const Loss& step, const OperatorOptions& options);

/// Adds up the shares first, so that they are not rounded one by one into large step statistics.
inline void add_to_step_statistics(StepStatistics& step_statistics, std::span<const LossSums> shares) {
  LossSums total{};
  for (const LossSums& share : shares) add_loss_sums(total, share);
  add_loss_sums(step_statistics, total);
}

}  // namespace hpctrain::models::cpu
