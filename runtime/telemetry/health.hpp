#pragma once

#include <optional>
#include <vector>

#include "runtime/startup/hardware.hpp"
#include "runtime/train/stepper.hpp"

namespace hpctrain::telemetry {

/// What a rank has done since the ranks' speeds were last compared.
struct WorkDone {
  int64_t steps = 0;
  int64_t samples = 0;
  train::TimeSplit time;
};

/// Returns the stragglers: the ranks that take far longer per sample than the others, and keep them waiting.
std::vector<int> find_slow_ranks(const std::vector<WorkDone>& work_by_rank);

/// Compares the ranks' speeds and GPU usage now and then, for users who cannot log in to the hosts.
class Health {
 public:
  Health(const startup::Hardware& hardware, cluster::MpiGroup& ranks);

  void add_step(const train::TimeSplit& time, int64_t samples);
  /// Whether this rank should vote for a survey now. Surveys come soon after the start, and then once a minute.
  bool calls_survey();
  /// Warns of ranks that have become slow, and returns each rank's use of its GPU. All ranks call it.
  std::vector<std::optional<placement::GpuUsage>> survey();

 private:
  void warn_of_slow_ranks(const std::vector<WorkDone>& work_by_rank);

  const startup::Hardware& hardware_;
  cluster::MpiGroup& ranks_;
  cluster::Clock::time_point last_call_ = cluster::Clock::now();
  cluster::Seconds interval_{2};
  WorkDone work_done_;
  bool warmed_up_ = false;
  std::vector<int> slow_before_;
  std::vector<bool> named_;
};

}  // namespace hpctrain::telemetry
