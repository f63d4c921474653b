#pragma once

#include <cstdint>
#include <vector>

#include "core/error.hpp"
#include "io/output/metrics_log.hpp"
#include "runtime/train/baseline.hpp"
#include "runtime/train/batch_partition.hpp"
#include "runtime/train/stepper.hpp"

namespace hpctrain::train {

/// Takes the model through the validation set, as often as is wanted. The ranks all-reduce their stop votes after each
/// round of a few passes, so that a signalled job need not wait for the end. All ranks make the same calls.
class Validator {
 public:
  Validator(const data::Dataset& dataset, const BatchPartition& rounds, int64_t capacity, const models::Task& task,
            models::Engine& engine, models::Device& device, models::Feeder& feeder, cluster::MpiGroup& ranks);

  /// Runs the next round to its end, on an idle `stepper`. The round after the last begins another validation.
  /// If the baseline is a mean, the first validation begins with rounds that only read the set to find it.
  Outcome run_round(Stepper& stepper, const models::Votes& votes);
  /// Whether the latest round was a validation's last. The functions below describe that validation.
  bool is_complete() const { return is_complete_; }

  /// Whether any label of a complete validation was neither ignored nor of weight 0.
  bool counted_any() const { return sums_.front().divisor > 0 && sums_.front().scored > 0; }
  output::ValidationScores scores() const;
  /// Returns the confusion matrix, as [label][prediction]. It is empty unless the plan counts it.
  std::vector<std::vector<int64_t>> confusion() const;

 private:
  BatchPartition rounds_;
  LossOptions loss_;
  models::Engine& engine_;
  models::Device& device_;
  RankGroup& ranks_;
  Memory class_counts_, confusion_;
  Baseline baseline_;
  BatchStream batches_;
  int64_t rounds_run_ = 0;
  bool is_complete_ = false;
  models::TermStatistics sums_;
};

/// Returns the error for a validation that counted no label, whose loss of 0 would pass for the best.
Error nothing_to_validate();

}  // namespace hpctrain::train
