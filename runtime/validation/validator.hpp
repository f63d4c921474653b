#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/error.hpp"
#include "io/output/metrics_log.hpp"
#include "runtime/outputs/inference.hpp"
#include "runtime/train/stepper.hpp"
#include "runtime/validation/slice_recorder.hpp"
#include "runtime/validation/totals.hpp"

namespace hpctrain::validation {

/// Takes the model through the validation set, as often as is wanted. The ranks all-reduce their stop votes after each
/// round of a few passes, so that a signalled job need not wait for the end. All ranks make the same calls.
class Validator {
 public:
  virtual ~Validator() = default;

  /// Runs the next round to its end, on an idle `stepper`. The round after the last begins another validation.
  virtual train::Outcome run_round(train::Stepper& stepper, const models::Votes& votes) = 0;
  /// Whether the latest round was a validation's last. The functions below describe that validation.
  bool is_complete() const { return is_complete_; }

  /// Whether any target of a complete validation was neither missing nor of weight 0.
  bool counted_any() const { return counted_any_; }
  const output::ValidationScores& scores() const { return scores_; }
  /// As [label][prediction]. It is empty unless there are a few classes.
  const std::vector<std::vector<int64_t>>& confusion() const { return confusion_; }
  const output::Slices& slices() const { return slices_; }

 protected:
  Validator(const data::Dataset& dataset, const outputs::ReadyModel& model, RankGroup& ranks);
  /// Whether the output can be drawn beside the input.
  bool has_slices() const;
  /// The totals are the first output's, over all ranks.
  void complete(const Totals& totals, output::ValidationScores scores);

  const data::Dataset& dataset_;
  outputs::ReadyModel model_;
  RankGroup& ranks_;
  SliceRecorder recorder_;
  bool is_complete_ = false;

 private:
  bool counted_any_ = false;
  output::ValidationScores scores_;
  std::vector<std::vector<int64_t>> confusion_;
  output::Slices slices_;
};

enum class WithSlices { no, yes };

/// The arguments must outlive the result. All ranks call it.
std::unique_ptr<Validator> make_validator(const data::Dataset& dataset, const outputs::ReadyModel& model,
                                          WithSlices with_slices, cluster::MpiGroup& ranks);

/// The sizes of the passes that this rank's validator will run, ascending.
std::vector<int64_t> pass_sizes(const models::Task& task, const data::Dataset& dataset, int64_t capacity,
                                const RankGroup& ranks);

/// Returns the error for a validation that counted no label, whose loss of 0 would pass for the best.
Error nothing_to_validate();

}  // namespace hpctrain::validation
