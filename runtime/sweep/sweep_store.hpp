#pragma once

#include <optional>

#include "io/checkpoint/lease.hpp"
#include "io/config/sweep/sweep.hpp"
#include "io/output/output_folder.hpp"
#include "io/sweep/sweep_folder.hpp"
#include "runtime/startup/hardware.hpp"

namespace hpctrain::sweep {

/// If the output folder holds a sweep that has trained, this makes all trials read the data as that one's did. It
/// returns whether version 0.1.0 may have begun that sweep. All ranks call it.
bool continue_stored_sweep(config::Configuration& config, cluster::MpiGroup& job);

/// The files of a sweep. Only rank 0 writes them, but a group's first rank writes those of its trials. All ranks of the
/// job make the calls, in the order in which they are declared.
class SweepStore {
 public:
  SweepStore(const config::SweepConfig& config, const config::Settings& first, cluster::MpiGroup& job)
      : config_(config), first_(first), job_(job), folder_(first.output.dir), sweep_(first.output.dir) {}

  const output::OutputFolder& folder() const { return folder_; }

  /// Takes the folder for this job alone.
  void lease(ThreadStarter& threads);
  /// Returns the configuration's trials, with their stored results unless `fresh`. It changes nothing. Throws
  /// ExitCode::bad_config if the folder holds a run, or a sweep that this one does not continue.
  SweepState load(bool fresh);
  bool resumes() const { return resumes_; }
  /// Removes the temporary files that a killed job was writing.
  void tidy() const;
  /// Readies the folder to go on, and checks that the ranks for which `leads_a_group` holds can see it. Trials that did
  /// not fit get another chance, since the last job's hardware may have been at fault.
  void open(SweepState& state, const startup::Hardware& hardware, bool leads_a_group);
  /// Writes the table and, once the sweep has a winner, its configuration.
  void publish(const SweepState& state) const;

 private:
  void take_over(const SweepState& stored, SweepState& state) const;
  void refuse_single_run() const;
  void refuse_to_move_init() const;
  void write_best_config(int64_t trial) const;

  const config::SweepConfig& config_;
  const config::Settings& first_;
  cluster::MpiGroup& job_;
  output::OutputFolder folder_;
  SweepFolder sweep_;
  std::optional<checkpoint::Lease> lease_;
  bool resumes_ = false;
};

}  // namespace hpctrain::sweep
