#pragma once

#include "models/compiled_plan.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/memory_budget.hpp"
#include "runtime/train/batch_partition.hpp"

namespace hpctrain::startup {

/// How one rank works through the data.
struct Workload {
  train::BatchPartition training;
  int64_t capacity = 0;  ///< the samples of a full pass
};

struct SizedPlan {
  Workload workload;
  models::CompiledPlan compiled;
};

/// Chooses the micro-batch, where that is `auto`, and the size of a pass, so that the plan fits the fullest device.
/// It also sets Task::recomputes. Where the micro-batch affects the result, the caller resolves `auto` first.
/// Throws ExitCode::unavailable if it cannot, with the need, what is free and the largest sizes that fit.
SizedPlan size_plan(models::Task& task, const config::Settings& settings, const Data& data, models::Device& device,
                    const MemoryBudget& budget, RankGroup& ranks);

}  // namespace hpctrain::startup
