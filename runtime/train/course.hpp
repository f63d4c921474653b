#pragma once

#include <cstdint>

#include "io/checkpoint/checkpoint.hpp"
#include "io/config/settings.hpp"
#include "io/output/metrics_log.hpp"

namespace hpctrain {

/// What is left of a run at any position, and how a validation changes that.
class Course {
 public:
  Course(const TrainSettings& settings, int64_t steps_per_epoch, bool has_validation);

  int64_t last_step() const { return last_step_; }
  bool needs_validation(const RunPosition& position) const;
  bool has_lost_patience(const RunPosition& position) const;
  bool is_finished(const RunPosition& position) const;

  /// Records the validation at `position`, and returns whether it is the best so far. Of equals the first is.
  bool note_validation(const ValidationRecord& record, RunPosition& position) const;

 private:
  const TrainSettings& settings_;
  int64_t steps_per_epoch_;
  int64_t last_step_;
  bool has_validation_;
};

}  // namespace hpctrain
