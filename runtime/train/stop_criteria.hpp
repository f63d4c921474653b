#pragma once

#include <cstdint>
#include <optional>

#include "io/checkpoint/checkpoint.hpp"
#include "io/config/settings.hpp"
#include "io/output/metrics_log.hpp"

namespace hpctrain::train {

/// Decides when a run ends or pauses, including early stopping by its validations.
class StopCriteria {
 public:
  /// Training pauses after `pause_epoch` and its validation.
  StopCriteria(const config::TrainSettings& settings, int64_t steps_per_epoch, bool has_validation,
               std::optional<int64_t> pause_epoch = {});

  int64_t last_step() const { return last_step_; }
  /// The last step before the pause or the end.
  int64_t goal() const { return goal_; }
  bool needs_validation(const checkpoint::RunPosition& position) const;
  bool has_lost_patience(const checkpoint::RunPosition& position) const;
  bool is_finished(const checkpoint::RunPosition& position) const;
  /// Whether it is finished or has come to the pause.
  bool has_arrived(const checkpoint::RunPosition& position) const;

  /// Records the validation at `position`, and returns whether it is the best so far. Ties go to the earlier one.
  bool note_validation(const output::ValidationRecord& record, checkpoint::RunPosition& position) const;

 private:
  const config::TrainSettings& settings_;
  int64_t steps_per_epoch_;
  int64_t last_step_;
  int64_t goal_;
  bool has_validation_;
};

}  // namespace hpctrain::train
