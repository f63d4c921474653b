#pragma once

#include <span>
#include <vector>

#include "core/options.hpp"
#include "io/output/metrics_log.hpp"
#include "models/ir/records.hpp"

namespace hpctrain::validation {

/// What the loss of one output adds up over a validation set.
struct Totals {
  /// Gives zeros for a loss on an output of that shape, over the steps of a rollout.
  static Totals zeros(const LossOptions& loss, const Shape& output, int64_t steps);

  void add(const Totals& more);
  /// Whether any target was neither missing nor of weight 0.
  bool counted_any() const;
  /// `deviations` are those of the targets' channels, or one for all.
  output::Scores scores(const LossOptions& loss, const std::vector<double>& deviations) const;
  /// As [label][prediction]; empty unless it is counted.
  std::vector<std::vector<int64_t>> confusion_matrix() const;

  int64_t steps = 1;
  std::vector<models::StepStatistics> terms;    ///< for each step, and each kind of a sum
  std::vector<double> class_counts, confusion;  ///< as Loss describes them, or empty
  /// Of values, for each step and channel: the weighted sum of the squared errors, and that of the weights' sizes.
  std::vector<double> squares, weights;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.steps, self.terms, self.class_counts, self.confusion, self.squares, self.weights);
  }
};

}  // namespace hpctrain::validation
