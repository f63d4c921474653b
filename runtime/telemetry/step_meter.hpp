#pragma once

#include <vector>

#include "models/engine.hpp"
#include "runtime/telemetry/profile_table.hpp"
#include "runtime/telemetry/timeline.hpp"

namespace hpctrain::telemetry {

/// Times each of an engine's training operators. The engine must not run once the meter is destroyed.
class StepMeter {
 public:
  /// If `host_sums`, the host all-reduces the gradients between plan steps, so the time there counts as all-reduce.
  StepMeter(models::Engine& engine, const models::Task& task, std::unique_ptr<Timeline> timeline, bool host_sums);
  StepMeter(const StepMeter&) = delete;
  StepMeter& operator=(const StepMeter&) = delete;
  ~StepMeter() = default;

  /// Returns the time spent since the last call, outside the plan's steps too. The device must be idle.
  std::vector<ProfileRow> take_rows();
  /// Leaves the time since the last operator out of the totals.
  void skip_pause() { timeline_->mark(paused_); }

 private:
  std::unique_ptr<Timeline> timeline_;
  std::vector<ProfileRow> rows_;
  cluster::Seconds paused_{};
};

}  // namespace hpctrain::telemetry
