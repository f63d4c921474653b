#include "runtime/train/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace hpctrain::train {

double learning_rate(const ScheduleOptions& schedule, int64_t step, int64_t steps_per_epoch, int64_t epochs) {
  const int64_t warmup = schedule.warmup_steps;
  if (step < warmup) return schedule.lr * (step + 1) / warmup;
  const double progress = static_cast<double>(step - warmup) / (epochs * steps_per_epoch - warmup);
  const auto passed = [&](int64_t milestone) { return milestone <= step / steps_per_epoch; };
  switch (schedule.kind) {
    case ScheduleKind::cosine: return schedule.lr * (1 + std::cos(std::numbers::pi * progress)) / 2;
    case ScheduleKind::linear: return schedule.lr * (1 - progress);
    case ScheduleKind::step:
      return schedule.lr * std::pow(schedule.gamma, std::ranges::count_if(schedule.milestones, passed));
    case ScheduleKind::constant: break;
  }
  return schedule.lr;
}

models::UpdateRates rates_for(const OptimizerOptions& optimizer, int64_t step, double lr) {
  return {static_cast<float>(lr), static_cast<float>(1 - std::pow(optimizer.beta1, step + 1)),
          static_cast<float>(std::sqrt(1 - std::pow(optimizer.beta2, step + 1))),
          step == 0 ? 1 : static_cast<float>(1 - optimizer.ema.value_or(0))};
}

}  // namespace hpctrain::train
