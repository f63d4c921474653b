#pragma once

#include <span>

#include "io/output/metrics_log.hpp"

namespace hpctrain::validation {

/// Adds `iou`, `dice_by_class`, and `dice` if a class other than 0 occurs. `counts` is as Loss::class_counts.
void add_overlap_metrics(output::Scores& scores, std::span<const double> counts);

}  // namespace hpctrain::validation
