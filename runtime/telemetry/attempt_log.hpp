#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/output/attempts.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/placement/job_placement.hpp"
#include "runtime/train/stepper.hpp"

namespace hpctrain::telemetry {

/// Where one rank's time has gone.
struct TimeSpent {
  train::TimeSplit steps;
  cluster::Seconds validation{};
  cluster::Seconds saving{};

  TimeSpent& operator+=(const TimeSpent& more);
};

/// The record of this attempt at a run or a sweep, from which the report is drawn. Only rank 0 writes.
class AttemptLog {
 public:
  /// `start` has what is known before any training, but for the ranks and the time.
  AttemptLog(const output::OutputFolder& folder, output::Attempt start,
             const std::vector<placement::RankPlacement>& rank_placements, RankGroup& ranks);

  /// All ranks call it.
  void gather(const TimeSpent& mine);
  void reach(int64_t step) { attempt_.last_step = step; }

  void write();
  /// Writes the record and the folder's report. As the results are safe without them, a fault is only a warning.
  void close(output::Ending ending, const std::string& fault = {});

 private:
  output::OutputFolder folder_;
  RankGroup& ranks_;
  output::Attempt attempt_;
  cluster::Clock::time_point started_ = cluster::Clock::now();
  std::optional<output::AttemptFile> file_;
};

/// Writes the report alone. A fault is only a warning here too.
void try_to_write_report(const output::OutputFolder& folder);

}  // namespace hpctrain::telemetry
