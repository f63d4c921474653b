#pragma once

#include "models/plan/task.hpp"

// Models that would run, and report numbers, though nothing can come of it. All throw ExitCode::bad_config.

namespace hpctrain::startup {

/// Refuses a classifier with one class: its loss is 0 and its accuracy 1, whatever the weights.
void refuse_single_class(const models::Task& task);
/// Refuses a final sigmoid or softmax before a loss on logits, and a norm over one value, which outputs only its bias.
void refuse_futile_layers(const models::Task& task, int64_t micro_batch);

}  // namespace hpctrain::startup
