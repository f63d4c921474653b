#pragma once

#include <cstdint>

#include "core/options.hpp"
#include "models/ir/records.hpp"

namespace hpctrain::train {

/// The learning rate of `step`, counted from 0.
double learning_rate(const ScheduleOptions& schedule, int64_t step, int64_t steps_per_epoch, int64_t epochs);

/// What the optimizer needs for `step`, counted from 0.
models::UpdateRates rates_for(const OptimizerOptions& optimizer, int64_t step, double lr);

}  // namespace hpctrain::train
