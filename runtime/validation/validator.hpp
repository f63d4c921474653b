#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/error.hpp"
#include "io/output/metrics_log.hpp"
#include "runtime/outputs/inference.hpp"
#include "runtime/train/stepper.hpp"
#include "runtime/validation/baseline.hpp"
#include "runtime/validation/slice_recorder.hpp"

namespace hpctrain::validation {

/// What the loss adds up over a validation set.
struct Totals {
  models::TermStatistics terms;
  std::vector<double> class_counts, confusion;  ///< as Loss describes them; empty where the plan has none
};

/// Takes the model through the validation set, as often as is wanted. The ranks all-reduce their stop votes after each
/// round of a few passes, so that a signalled job need not wait for the end. All ranks make the same calls.
class Validator {
 public:
  virtual ~Validator() = default;

  /// Runs the next round to its end, on an idle `stepper`. The round after the last begins another validation.
  virtual train::Outcome run_round(train::Stepper& stepper, const models::Votes& votes) = 0;
  /// Whether the latest round was a validation's last. The functions below describe that validation.
  bool is_complete() const { return is_complete_; }

  /// Whether any label of a complete validation was neither ignored nor of weight 0.
  bool counted_any() const { return totals_.terms.front().divisor > 0 && totals_.terms.front().scored > 0; }
  output::ValidationScores scores() const;
  /// Returns the confusion matrix, as [label][prediction]. It is empty unless the plan counts it.
  std::vector<std::vector<int64_t>> confusion() const;
  const output::Slices& slices() const { return slices_; }

 protected:
  Validator(const data::Dataset& dataset, const outputs::ReadyModel& model, RankGroup& ranks);
  /// Sets the totals to zeros.
  void begin();
  /// The totals must be those of all ranks.
  void complete();

  const data::Dataset& dataset_;
  outputs::ReadyModel model_;
  RankGroup& ranks_;
  Totals totals_;
  Baseline baseline_;
  SliceRecorder recorder_;

 private:
  bool is_complete_ = false;
  output::Slices slices_;
};

enum class WithSlices { no, yes };

/// The arguments must outlive the result. All ranks call it.
std::unique_ptr<Validator> make_validator(const data::Dataset& dataset, const outputs::ReadyModel& model,
                                          WithSlices with_slices, cluster::MpiGroup& ranks);

/// The sizes of the passes that this rank's validator will run, ascending.
std::vector<int64_t> pass_sizes(const data::Dataset& dataset, int64_t capacity, const RankGroup& ranks);

/// Returns the error for a validation that counted no label, whose loss of 0 would pass for the best.
Error nothing_to_validate();

}  // namespace hpctrain::validation
