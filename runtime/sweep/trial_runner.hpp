#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "io/config/sweep/sweep.hpp"
#include "io/sweep/sweep_folder.hpp"
#include "runtime/check/gpu_check.hpp"
#include "runtime/train/training.hpp"

namespace hpctrain::sweep {

/// What a group has to tell the others at a rung.
struct GroupReport {
  std::vector<int64_t> trials;
  std::vector<TrialRecord> records;            ///< of those trials
  int64_t steps = 0;                           ///< that it trained
  output::Ending stop = output::Ending::none;  ///< if it left trials undone, why
  cluster::Diagnostic fatal;                   ///< with Ending::failed
  cluster::Diagnostic first_unfit;
  bool left_out_a_check = false;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.trials, self.records, self.steps, self.stop, self.fatal, self.first_unfit, self.left_out_a_check);
  }
};

/// Trains the trials that are assigned to one group, one after another. All ranks of the group make the same calls, and
/// get the same reports. A fault that is not a trial's own makes every group stop.
class TrialRunner {
 public:
  TrialRunner(const config::SweepConfig& config, SweepFolder folder, const train::RunOptions& run_options,
              startup::Hardware& hardware, cluster::MpiGroup& group)
      : config_(config),
        folder_(std::move(folder)),
        run_options_(run_options),
        hardware_(hardware),
        group_(group),
        gpu_check_(hardware, group) {}

  /// Trains each trial up to the rung and stores its record, or only sets it up under `only_check`.
  GroupReport run(const SweepState& sweep, const std::vector<int64_t>& trials, int64_t rung);

  /// Returns this rank's time on all trials so far.
  const telemetry::TimeSpent& spent() const { return spent_; }

 private:
  struct Failure;

  void run_trial(const SweepState& sweep, int64_t trial, int64_t rung);
  /// Checks the GPUs of a group that has no trial of its own that fits, since it may get one at a later rung.
  void borrow_trial_to_check_gpus(const SweepState& sweep, const std::vector<int64_t>& own, int64_t rung);
  /// Adds the rung's result to `record`, unless it has to stop first.
  void advance(const SweepState& sweep, int64_t trial, int64_t rung, TrialRecord& record, telemetry::TimeSpent& spent);
  /// Returns whether the trial reached its goal.
  bool train(train::Training& training, cluster::Clock::time_point began);
  bool must_stop();
  void announce(int64_t trial, int64_t epoch) const;
  /// Runs `work`, and returns on all ranks the most severe fault that any of them met.
  std::optional<Failure> attempt(const std::function<void()>& work);
  void end_sweep(int64_t trial, const cluster::Diagnostic& fault);

  const config::SweepConfig& config_;
  SweepFolder folder_;
  train::RunOptions run_options_;
  startup::Hardware& hardware_;
  cluster::MpiGroup& group_;
  check::GpuCheck gpu_check_;
  GroupReport report_;
  telemetry::TimeSpent spent_;
  cluster::Seconds longest_start_up_{};
};

}  // namespace hpctrain::sweep
