#pragma once

#include "models/passes/fusions.hpp"
#include "models/plan/plan.hpp"
#include "models/plan/task.hpp"

namespace hpctrain::models {

/// Compiles a task for a back end, and for passes of up to `capacity` samples. Throws what `check_task` throws.
Plan make_plan(const Task& task, const passes::Fusions& fusions, int64_t micro_batch, int64_t capacity);

/// What the plan's arena would be for another size of pass. That takes far less time than a new plan.
size_t arena_bytes_for(const Plan& plan, int64_t micro_batch, int64_t capacity);

}  // namespace hpctrain::models
