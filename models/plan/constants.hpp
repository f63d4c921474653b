#pragma once

#include <vector>

#include "models/plan/task.hpp"

namespace hpctrain::models {

/// The model's tables, and those of the loss and the rollout.
std::vector<Constant> constants_of(const Task& task);

}  // namespace hpctrain::models
