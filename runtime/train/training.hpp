#pragma once

#include <filesystem>
#include <optional>

#include "runtime/train/trainer.hpp"

namespace hpctrain::train {

/// The options of a run that come from the job and not from the configuration.
struct RunOptions {
  bool fresh = false;
  bool only_check = false;
  cluster::Clock::time_point started;  ///< when the process started
  std::optional<cluster::Seconds> time_allowed;
  std::optional<int64_t> pause_epoch;  ///< set for a trial of a sweep, even if that is its last epoch
  /// Whether the run belongs to a sweep that version 0.1.0 began, which may go on even if a new one would be refused.
  bool began_leniently = false;
  bool micro_batch_follows_ranks = false;  ///< as in its sweep's SweepState
};

/// One run on hardware that has been started, from what its folder holds to what it leaves there. All ranks make the
/// same calls.
class Training {
 public:
  /// Leases the folder, and builds the model at the run's saved position. It changes none of the run's files, and adds
  /// to `spent` as it goes. This and the calls up to the first step throw DoesNotFit if a new run does not fit.
  Training(config::Settings& settings, const RunOptions& run_options, startup::Hardware& hardware,
           cluster::MpiGroup& ranks, telemetry::TimeSpent& spent);

  const StopCriteria& stop_criteria() const { return stop_criteria_; }
  startup::Setup& setup() { return setup_; }
  const checkpoint::RunPosition& position() const { return position_; }
  const output::OutputFolder& folder() const { return store_.folder(); }
  std::string data_fingerprint() const { return data_.fingerprint(); }
  /// Whether the samples that the fingerprints leave out are those of the run in that folder, as far as its checkpoint
  /// tells. It takes over that run's hashes.
  bool has_the_data_of(const output::OutputFolder& other);
  /// Whether an earlier attempt got to the goal, and wrote all that belongs there.
  bool is_done() const;

  /// Does the last slow work before training. It changes nothing in the folder either.
  void prepare();
  /// Opens the folder, trains until the goal or a stop, and writes the report.
  output::Ending train();
  /// See Trainer::current_validation.
  std::optional<output::ValidationRecord> current_validation();
  /// It is valid after a stop.
  output::Ending why_unfinished() const;

 private:
  startup::Setup set_up();
  Trainer& trainer();
  output::Ending ending() const;
  void record_fault(telemetry::AttemptLog& attempt, const Error& fault) const;

  config::Settings& settings_;
  RunOptions run_options_;
  startup::Hardware& hardware_;
  cluster::MpiGroup& ranks_;
  telemetry::TimeSpent& spent_;
  checkpoint::RunStore store_;
  checkpoint::Weights init_;  ///< until it is loaded
  startup::Setup setup_;
  DataGuard data_;
  checkpoint::RunPosition position_;
  StopCriteria stop_criteria_;
  std::optional<Trainer> trainer_;
};

/// Returns words that complete "stopped".
const char* why_stopped(output::Ending ending);

}  // namespace hpctrain::train
