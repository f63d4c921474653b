#pragma once

#include "models/plan/task.hpp"

// Models that would run, and report numbers, though nothing can come of it. All throw ExitCode::bad_config.

namespace hpctrain {

/// Its loss is 0 and its accuracy 1, whatever the weights.
void refuse_single_class(const Task& task);
/// That, and a loss on logits after a last sigmoid.
void refuse_loss_that_cannot_learn(const Task& task);
/// A norm of one value gives only its bias.
void refuse_norms_of_single_values(const Graph& graph, int64_t micro_batch);

}  // namespace hpctrain
