#pragma once

#include <vector>

#include "models/engine.hpp"
#include "runtime/telemetry/profile_table.hpp"
#include "runtime/telemetry/timeline.hpp"

namespace hpctrain::telemetry {

/// Puts a stopwatch round each of an engine's operators for training. The engine must not run once it is gone.
class StepMeter {
 public:
  /// If `host_sums`, the host adds up the ranks' gradients between the steps, so the time there is the all-reduce's.
  StepMeter(models::Engine& engine, const models::Task& task, std::unique_ptr<Timeline> timeline, bool host_sums);
  StepMeter(const StepMeter&) = delete;
  StepMeter& operator=(const StepMeter&) = delete;
  ~StepMeter() = default;

  /// What has been spent since the last call, outside the plan's steps too. The device must be idle.
  std::vector<ProfileRow> take_rows();
  /// Leaves the time since the last operator out of the accounts.
  void skip_pause() { timeline_->mark(paused_); }

 private:
  std::unique_ptr<Timeline> timeline_;
  std::vector<ProfileRow> rows_;
  cluster::Seconds paused_{};
};

}  // namespace hpctrain::telemetry
