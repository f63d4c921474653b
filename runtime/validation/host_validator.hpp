#pragma once

#include <deque>
#include <memory>

#include "runtime/validation/head_scorer.hpp"
#include "runtime/validation/validator.hpp"

namespace hpctrain::validation {

/// Scores on the host the outputs that `predict` would write: of whole samples, or blended from tiles. If a baseline is
/// a mean, the first validation begins with rounds that only read the set to find it.
class HostValidator final : public Validator, private outputs::OutputSink {
 public:
  HostValidator(const data::Dataset& dataset, const outputs::ReadyModel& model, WithSlices with_slices,
                cluster::MpiGroup& ranks);

  train::Outcome run_round(train::Stepper& stepper, const models::Votes& votes) override;

 private:
  void take(const outputs::OutputBlock& block) override;
  void finish_validation();

  std::unique_ptr<outputs::Inference> inference_;
  data::WorkerPool pool_;
  std::deque<HeadScorer> heads_;
  // The passes of the rank that has most, with the model and without.
  int64_t most_passes_ = 0, most_readings_ = 0;
  int64_t passes_run_ = 0;  ///< in this validation or reading, counting those for which this rank had no work
};

}  // namespace hpctrain::validation
