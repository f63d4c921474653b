#pragma once

#include <span>

#include "io/output/metrics_log.hpp"

namespace hpctrain::train {

/// Adds `iou`, `dice` and `dice_by_class`. `counts` is as Loss::class_counts.
void add_overlap_metrics(output::Scores& scores, std::span<const double> counts);

}  // namespace hpctrain::train
