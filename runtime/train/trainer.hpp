#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "runtime/checkpoint/saver.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/setup.hpp"
#include "runtime/telemetry/attempt_log.hpp"
#include "runtime/telemetry/health.hpp"
#include "runtime/telemetry/reporter.hpp"
#include "runtime/train/run_faults.hpp"
#include "runtime/train/stepper.hpp"
#include "runtime/train/stop_criteria.hpp"
#include "runtime/train/time_budget.hpp"
#include "runtime/validation/validator.hpp"

namespace hpctrain::train {

/// All that start-up has made ready.
struct Run {
  const config::Settings& settings;
  const StopCriteria& stop_criteria;
  const checkpoint::RunStore& store;
  startup::Setup& setup;
  DataGuard& data;
  startup::Hardware& hardware;
  cluster::MpiGroup& ranks;
  cluster::Clock::time_point started;  ///< when the process started
  std::optional<cluster::Seconds> time_allowed;
  bool is_alone = true;  ///< false for a trial of a sweep, which shares the log and the time with others
};

/// The training loop. All ranks run it together, and take every decision at the same step from the same
/// all-reduced values.
class Trainer {
 public:
  /// It adds to `spent` as it goes.
  Trainer(const Run& run, const checkpoint::RunPosition& position, telemetry::TimeSpent& spent);

  /// Trains until the goal of the stop criteria or until some rank asks to stop, saves, and returns how far the run has
  /// got.
  checkpoint::RunPosition train(telemetry::AttemptLog& attempt);
  /// Validates the current weights, unless a rank asks to stop first. It reuses a validation of the same step, and
  /// otherwise runs one that is not logged.
  std::optional<output::ValidationRecord> current_validation();

 private:
  void take_steps();
  void launch_step();
  void collect_step();
  void collect_all();
  void validate();
  /// Sets `validation_`, unless a rank asks to stop first.
  bool run_validation();
  void gather_health();
  models::Votes votes_to_stop();
  bool checkpoint_is_due() const;
  void save(checkpoint::SavedFiles files);
  void finish_save();
  void note_saver();
  /// Checks the data once the run has reached its goal, and tells whether there are hashes that no checkpoint holds
  /// yet.
  bool close_data();
  /// Throws if samples were edited during the job, after setting aside the checkpoints that may have used them.
  void refuse_edited_data();
  /// Gives the hashing a little time, and then tells whether there are hashes that no checkpoint holds yet.
  bool finish_hashes();
  /// After a fault that leaves the finished steps sound: saves them, unless a checkpoint has them.
  void keep_finished_steps();

  /// Throws on every rank if any failed in its part of the step.
  void refuse_failure(const Outcome& outcome);
  /// Lets the steps in flight end, as they change nothing after a fault, and completes a save from before it.
  void wind_down();
  Divergence diverged(int64_t step, const char* what) const;
  BatchSize size_of(int64_t step) const;
  double learning_rate_of(int64_t step) const;

  /// Only rank 0 writes, so a write that fails is passed to the stepper, which tells the other ranks with the next
  /// step.
  template <typename Action>
  void report(Action action) {
    try {
      if (!reporter_) return;
      run_.store.check_lease();
      action(*reporter_);
    } catch (const Error&) {
      stepper_.fail(std::current_exception());
    }
  }

  Run run_;
  telemetry::TimeSpent& spent_;
  telemetry::AttemptLog* attempt_ = nullptr;  ///< while it trains
  const BatchPartition& partition_;
  std::vector<models::Term> terms_;
  checkpoint::RunPosition position_;  ///< its step counts those launched
  int64_t finished_;
  checkpoint::RunPosition checkpointed_;
  cluster::Clock::time_point began_at_ = cluster::Clock::now();
  cluster::Clock::time_point save_called_at_ = cluster::Clock::now();
  bool save_voted_ = false;
  bool stop_voted_ = false;
  TimeBudget budget_;
  std::unique_ptr<models::Feeder> feeder_;
  BatchStream training_batches_;
  std::unique_ptr<validation::Validator> validator_;
  std::optional<output::ValidationRecord> validation_;  ///< the latest
  Stepper stepper_;
  checkpoint::Saver saver_;
  telemetry::Health health_;
  std::optional<telemetry::Reporter> reporter_;
};

}  // namespace hpctrain::train
