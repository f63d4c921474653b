#pragma once

#include <optional>

#include "runtime/outputs/output_stream.hpp"
#include "runtime/train/batch_partition.hpp"
#include "runtime/validation/baseline.hpp"
#include "runtime/validation/validator.hpp"

namespace hpctrain::validation {

/// Validates whole samples with labels of several classes, which the device scores.
class SampleValidator final : public Validator {
 public:
  SampleValidator(const data::Dataset& dataset, const outputs::ReadyModel& model, WithSlices with_slices,
                  cluster::MpiGroup& ranks);

  train::Outcome run_round(train::Stepper& stepper, const models::Votes& votes) override;

 private:
  void prepare_slices();
  void record_slices();

  Waiter& waiter_;
  train::BatchPartition rounds_;
  Totals totals_;
  CommonestClass baseline_;
  Memory class_counts_, confusion_;
  train::BatchStream batches_;
  int64_t rounds_run_ = 0;
  /// Slices are of the set's last pass, whose output is still on the last rank's device when the validation ends.
  IndexRange last_pass_;
  std::optional<outputs::OutputCopy> last_output_;
};

}  // namespace hpctrain::validation
