#pragma once

#include <array>

#include "models/ir/records.hpp"
#include "models/plan/task.hpp"

// Each term of a summed loss is a mean over its own divisor, but the gradients are added up undivided, and divided once
// by the first term's. So each term's gradient is first multiplied by its factor and by the ratio of the two divisors.

namespace hpctrain::models {

/// Each term has its own sums. The first's also hold the votes and failures, and are those that the update reads.
using TermStatistics = std::array<StepStatistics, most_loss_terms>;

/// Returns the sum of the terms' means times their factors. A term whose divisor is zero adds nothing.
double mean_loss(const LossOptions& loss, const TermStatistics& terms);

/// Returns one term as a loss of its own, without its factor.
LossOptions term_alone(const LossOptions& loss, size_t term);

/// Whether the ratio of the divisors depends on the labels, as it does for dice and a cross entropy that ignores or
/// weighs some. The second term's factor is then StateLayout::term_factor, which the host sets before each step.
bool factor_follows_labels(const Task& task);

/// Returns what a term's undivided gradient is multiplied by, in a batch whose positions have that mean weight.
float gradient_factor(const Task& task, size_t term, double mean_label_weight = 1);

}  // namespace hpctrain::models
