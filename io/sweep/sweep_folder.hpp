#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/sweep/sweep_state.hpp"

namespace hpctrain::sweep {

/// As in "trial-007", which is also the name of its folder.
std::string trial_name(int64_t trial);

/// A sweep's stored state: sweep.json says what the trials are, and each trial's trial.json what has come of it.
/// Every file is written whole or not at all. Writing throws ExitCode::cannot_write.
class SweepFolder {
 public:
  explicit SweepFolder(std::filesystem::path dir) : dir_(std::move(dir)) {}

  /// Returns the trial's output folder.
  std::filesystem::path trial(int64_t number) const { return dir_ / trial_name(number); }

  /// Whether it has a sweep.json of this program's.
  bool holds_sweep() const;
  /// Nothing if the folder holds no sweep. Throws ExitCode::bad_data if a file is damaged or of a later format.
  std::optional<SweepState> read() const;
  /// Writes all but the trials' records.
  void write(const SweepState& sweep) const;
  void write(int64_t number, const TrialRecord& record) const;

  /// Lists all that a sweep has put in the folder besides the files of a run, with sweep.json first.
  std::vector<std::filesystem::path> files() const;
  /// Removes the temporary files that a killed job was writing.
  void tidy() const;
  /// Removes those that a trial writes after its last save, since its folder may never be opened again.
  void tidy(int64_t number) const;

 private:
  std::filesystem::path dir_;
};

}  // namespace hpctrain::sweep
