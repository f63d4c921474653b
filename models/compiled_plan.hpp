#pragma once

#include <memory>
#include <vector>

#include "models/backends/device.hpp"
#include "models/plan/plan.hpp"
#include "models/plan/task.hpp"

namespace hpctrain::models {

/// The passes that one rank will run. Each list is ascending, and empty if it runs none.
struct PassSizes {
  int64_t micro_batch = 1;
  std::vector<int64_t> training;
  std::vector<int64_t> inference;
  int64_t shared_parts = 0;  ///< the most that MicroBatchShare::parts will be

  int64_t largest() const;
};

using Operators = std::vector<std::unique_ptr<Operator>>;

/// A plan with an operator for each step. It holds no device memory yet.
struct CompiledPlan {
  CompiledPlan(Plan made, PassSizes passes, bool deterministic, Device& device);
  /// Makes the plan too, with the fusions that the device chooses.
  CompiledPlan(const Task& task, const PassSizes& passes, bool deterministic, Device& device);

  /// What an Engine will allocate.
  size_t device_bytes() const { return plan.state.bytes + plan.arena_bytes() + workspace_bytes + shared_sums_bytes; }

  Plan plan;
  PassSizes sizes;
  Operators training, inference, update;
  size_t workspace_bytes = 0;
  size_t shared_sums_bytes = 0;  ///< of the largest SharedSums::table
};

}  // namespace hpctrain::models
