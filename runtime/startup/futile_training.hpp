#pragma once

#include "models/plan/task.hpp"

// Models that would run, and report numbers, though nothing can come of it. All throw ExitCode::bad_config.

namespace hpctrain::startup {

/// Its loss is 0 and its accuracy 1, whatever the weights.
void refuse_single_class(const models::Task& task);
/// A last sigmoid before a loss on logits, and norms of single values, which give only their biases.
void refuse_futile_layers(const models::Task& task, int64_t micro_batch);

}  // namespace hpctrain::startup
