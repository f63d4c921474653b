#pragma once

#include <string>
#include <vector>

#include "models/ops/step.hpp"
#include "models/plan/program.hpp"
#include "runtime/cluster/clock.hpp"

namespace hpctrain::telemetry {

/// Time, and what was done in it.
struct TimeAndWork {
  cluster::Seconds time{};
  models::Cost cost;

  TimeAndWork& operator+=(const TimeAndWork& more);
};

/// Where the time of a training step goes, on one rank.
struct ProfileRow {
  models::StepName name;  ///< without a phase for the time outside the plan's steps
  std::string shape;
  TimeAndWork spent;
};

/// A table of the plan's steps in order, and one of the totals for each kind, largest first.
std::string tabulate(const std::vector<ProfileRow>& rows);

}  // namespace hpctrain::telemetry
