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

/// This applies until the configuration has been read.
inline constexpr Seconds default_timeout = std::chrono::minutes(5);

/// Gives every wait a deadline, and aborts the job when its ranks can no longer end it together.
///
/// A rank that has waited for `timeout` asks all ranks for their status. If another rank has made progress more
/// recently, the wait goes on. Otherwise the lowest rank that asked names the silent ones and aborts the job. A rank
/// that is itself stuck in a call is ended a little later by its watchdog.
class Monitor final : public Waiter {
 public:
  /// While a Scope lives, only its ranks get this rank's status requests, and only their progress counts. So a stuck
  /// group ends the job even while others work, and a rank outside any scope waits for as long as any group works.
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
  /// Stores every rank's host name, for error messages.
  void set_hosts(const std::vector<std::string>& hosts);
  /// From now on a stop signal to one rank is forwarded to all, for groups that share no collective. All ranks call it.
  void spread_stop_signals() { must_spread_stop_ = true; }

  void wait_until(std::string_view what, const std::function<bool()>& done) override;
  /// Records a heartbeat, which status requests will see. It is cheap enough for inner loops.
  void note_progress();
  /// Polls `done` for at most `limit`, and sends no status request. Returns whether `done` held.
  bool wait_briefly(Seconds limit, const std::function<bool()>& done);

  /// Ends every rank with the fault's exit code. Only the first caller prints, or the lowest if several call at once.
  [[noreturn]] void abort_job(const Error& fault);

 private:
  ExitCode on_expiry() const;
  void read_messages(bool now);
  void spread_stop();
  bool in_scope(int rank) const;
  /// Asks every rank when it last made progress, and aborts if the whole job has stalled for the timeout. Otherwise it
  /// returns how long the job has stalled, or zero once `done` holds.
  Seconds request_statuses(const std::function<bool()>& done);

  MPI_Comm communicator_;
  int rank_ = 0;
  ControlChannel control_channel_;
  Seconds timeout_ = default_timeout;
  std::string_view waiting_for_;
  Seconds stalled_{};  ///< since the last progress of this rank, or heartbeat from its neighbour
  Clock::time_point last_heartbeat_ = Clock::now();
  Clock::time_point last_messages_ = Clock::now();
  std::vector<RankStatus> rank_statuses_;
  std::vector<int> scope_;
  bool must_spread_stop_ = false;
  std::optional<Clock::time_point> lower_rank_asked_;  ///< during this wait
  bool another_aborts_ = false;
  std::atomic<ExitCode> aborting_with_ = ExitCode::success;
  Watchdog watchdog_;  ///< last, as its thread uses the rest
};

}  // namespace hpctrain::cluster
