#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/services.hpp"
#include "runtime/cluster/control_channel.hpp"
#include "runtime/cluster/rank_status.hpp"
#include "runtime/cluster/watchdog.hpp"

namespace hpctrain::cluster {

/// Until the configuration has been read.
inline constexpr Seconds default_timeout = std::chrono::minutes(5);

/// Gives every wait a deadline, and ends the job when its ranks can no longer end it together.
///
/// A rank that has waited for `timeout` calls the roll. If another rank has got something done more recently, the wait
/// goes on. Otherwise the lowest rank that called names the silent ones and aborts the job. A rank that is itself
/// stuck in a call ends a little later, by its watchdog.
class Monitor final : public Waiter {
 public:
  /// While it lives, this rank works with those ranks alone: only they are called, and only their progress counts. So a
  /// group that is stuck ends the job even while others work, and a rank outside waits for as long as any group works.
  class Scope {
   public:
    /// `ranks` ascend, and include this one.
    Scope(Monitor& monitor, std::vector<int> ranks);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { monitor_.scope_ = std::move(outer_); }

   private:
    Monitor& monitor_;
    std::vector<int> outer_;
  };

  explicit Monitor(MPI_Comm communicator);

  void set_timeout(Seconds timeout);
  /// Every rank's host, for messages.
  void set_hosts(const std::vector<std::string>& hosts);
  /// From now on a stop signal to one rank reaches all, for groups that share no votes. All ranks call it.
  void spread_stop_signals() { must_spread_stop_ = true; }

  void wait_until(std::string_view what, const std::function<bool()>& done) override;
  /// Tells status requests that this rank is at work. Cheap enough for inner loops.
  void note_progress();
  /// Polls `done` for at most `limit`, calling no roll. Returns whether it held.
  bool wait_briefly(Seconds limit, const std::function<bool()>& done);

  /// Ends every rank with the fault's exit code. Only the first to do so prints; of several at once, the lowest.
  [[noreturn]] void abort_job(const Error& fault);

 private:
  ExitCode last_words() const;
  void read_messages(bool now);
  void spread_stop();
  bool in_scope(int rank) const;
  /// Returns once `done` holds, or with the time for which the job as a whole has stalled if that is still short.
  Seconds request_statuses(const std::function<bool()>& done);

  MPI_Comm communicator_;
  int rank_ = 0;
  ControlChannel control_channel_;
  Seconds timeout_ = default_timeout;
  std::string_view waiting_for_;
  Seconds stalled_{};  ///< since this rank, or the one before it, got something done
  Clock::time_point last_vouched_ = Clock::now();
  Clock::time_point last_messages_ = Clock::now();
  std::vector<RankStatus> rank_statuses_;
  std::vector<int> scope_;
  bool must_spread_stop_ = false;
  std::optional<Clock::time_point> lower_rank_called_;  ///< during this wait
  bool another_aborts_ = false;
  std::atomic<ExitCode> aborting_with_ = ExitCode::success;
  Watchdog watchdog_;  ///< last, as its thread uses the rest
};

}  // namespace hpctrain::cluster
