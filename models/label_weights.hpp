#pragma once

#include <span>

#include "core/batch.hpp"
#include "models/plan/task.hpp"

namespace hpctrain::models {

/// Returns cross entropy's divisor for stored labels in host memory, as it will be once training has augmented them.
double total_label_weight(const Task& task, std::span<const int32_t> labels, std::span<const SampleKey> keys);

}  // namespace hpctrain::models
