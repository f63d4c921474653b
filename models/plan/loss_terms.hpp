#pragma once

#include <span>
#include <string>
#include <vector>

#include "models/ir/records.hpp"
#include "models/plan/task.hpp"

// The loss is a sum of terms, over the steps of a rollout, the heads and the kinds that each adds up. A term is a mean
// over its own divisor, but the gradients are added up undivided, and divided once by the first term's. So each term's
// gradient is first multiplied by its factor and by the ratio of the two divisors. Under fp16 the loss scale stands
// in for the first divisor, so that gradients have the size that they have in PyTorch.

namespace hpctrain::models {

struct Term {
  int64_t step = 0;
  size_t head = 0;      ///< in Task::all_heads
  LossOptions options;  ///< of this kind alone
  double factor = 1;
};

/// Each has a StepStatistics. The first's also holds the votes and failures, and is the one that the update reads.
std::vector<Term> terms_of(const Task& task);

/// Returns the sum of the terms' means times their factors. A term whose divisor is zero adds nothing.
double mean_loss(std::span<const Term> terms, std::span<const StepStatistics> statistics);

/// Returns one kind of a sum as a loss of its own, without its factor.
LossOptions term_alone(const LossOptions& loss, size_t term);

/// Whether the ratios of the divisors depend on the targets or their weights, or the loss is scaled. The factors
/// are then in StateLayout::term_factors, which the host sets before each step.
bool factors_follow_targets(const Task& task);

/// What a sample adds to the term's divisor if all its targets count, each with the weight 1.
double full_divisor(const Task& task, const Term& term);

/// Returns what a term's undivided gradient is multiplied by, given its divisor and the first term's.
float gradient_factor(const Task& task, const Term& term, double divisor, double first_divisor);

}  // namespace hpctrain::models
