#include "runtime/train/stop_criteria.hpp"

#include <algorithm>

namespace hpctrain::train {

StopCriteria::StopCriteria(const config::TrainSettings& settings, int64_t steps_per_epoch, bool has_validation,
                           std::optional<int64_t> pause_epoch)
    : settings_(settings),
      steps_per_epoch_(steps_per_epoch),
      last_step_(std::min(settings.epochs * steps_per_epoch, settings.max_steps.value_or(INT64_MAX))),
      goal_(std::min(last_step_, pause_epoch.value_or(settings.epochs) * steps_per_epoch)),
      has_validation_(has_validation) {}

bool StopCriteria::needs_validation(const checkpoint::RunPosition& position) const {
  return has_validation_ && position.step % steps_per_epoch_ == 0 && position.step > position.validated_step;
}

bool StopCriteria::has_lost_patience(const checkpoint::RunPosition& position) const {
  return settings_.patience && position.validations_since_best >= *settings_.patience;
}

bool StopCriteria::is_finished(const checkpoint::RunPosition& position) const {
  return has_lost_patience(position) || (position.step >= last_step_ && !needs_validation(position));
}

bool StopCriteria::has_arrived(const checkpoint::RunPosition& position) const {
  return has_lost_patience(position) || (position.step >= goal_ && !needs_validation(position));
}

bool StopCriteria::note_validation(const output::ValidationRecord& record, checkpoint::RunPosition& position) const {
  const std::string& metric = settings_.best_metric;
  const double score = record.scores.model.find(metric).value();
  const bool is_best = position.best_step == 0 ||
                       (output::higher_is_better(metric) ? score > position.best_score : score < position.best_score);
  position.validated_step = position.step;
  position.validations_since_best = is_best ? 0 : position.validations_since_best + 1;
  if (is_best) {
    position.best_step = position.step;
    position.best_score = score;
  }
  return is_best;
}

}  // namespace hpctrain::train
