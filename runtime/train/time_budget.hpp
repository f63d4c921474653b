#pragma once

#include <cstddef>
#include <optional>

#include "runtime/cluster/clock.hpp"

namespace hpctrain::train {

/// The time that a process has, counted from its start: `time_limit` or until HPCTRAIN_DEADLINE, whichever is less.
/// Throws ExitCode::bad_config if that variable is not a number.
std::optional<cluster::Seconds> find_time_allowed(std::optional<cluster::Seconds> time_limit,
                                                  cluster::Clock::time_point started);

/// Tells when a run must begin to stop so as to have saved in time.
class TimeBudget {
 public:
  /// Until a save has been timed, it assumes slow storage for `checkpoint_bytes`.
  TimeBudget(std::optional<cluster::Seconds> allowed, size_t checkpoint_bytes);

  void note_step(cluster::Seconds taken);
  void note_save(cluster::Seconds taken);
  bool is_nearly_spent(cluster::Seconds elapsed) const;

 private:
  std::optional<cluster::Seconds> allowed_;
  cluster::Seconds step_{};
  cluster::Seconds save_;
  bool save_timed_ = false;
};

}  // namespace hpctrain::train
