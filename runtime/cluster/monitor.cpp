#include "runtime/cluster/monitor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <utility>

#include "core/console.hpp"
#include "core/log.hpp"
#include "runtime/cluster/signals.hpp"

namespace hpctrain::cluster {
namespace {

using std::chrono_literals::operator""s;
using std::chrono_literals::operator""ms;

constexpr Seconds message_poll_interval = 20ms;
constexpr Seconds time_to_answer = 2s;
constexpr Seconds time_to_hear_of_faults = 500ms;
constexpr Seconds time_to_forward_output = 200ms;
constexpr Seconds time_to_be_aborted = 4s;
constexpr Seconds time_to_be_named = 7s;
// A longer gap between two polls means that the job was suspended, which is no fault of the other ranks.
constexpr Seconds longest_gap = 500ms;

// Most waits are short, and MPI moves only while it is polled. A long wait should leave the CPU to others.
void pause_polling(Seconds waited) {
  if (waited < 50ms) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::min<Seconds>(waited / 1000, 1ms));
  }
}

}  // namespace

Monitor::Scope::Scope(Monitor& monitor, std::vector<int> ranks)
    : monitor_(monitor), outer_(std::exchange(monitor.scope_, std::move(ranks))) {}

Monitor::Monitor(MPI_Comm communicator)
    : communicator_(communicator),
      control_channel_(communicator),
      watchdog_(timeout_ + time_to_be_named, [this] { return on_expiry(); }) {
  int size = 0;
  HPCTRAIN_MPI(MPI_Comm_rank(communicator, &rank_));
  HPCTRAIN_MPI(MPI_Comm_size(communicator, &size));
  rank_statuses_.resize(size);
  scope_.resize(size);
  std::iota(scope_.begin(), scope_.end(), 0);
}

void Monitor::set_timeout(Seconds timeout) {
  timeout_ = timeout;
  // If all ranks are stuck in the same call, rank 0's watchdog fires first, so that the error is printed once.
  watchdog_.set_limit(timeout + time_to_be_named + (rank_ > 0 ? time_to_be_aborted : 0s));
}

void Monitor::set_hosts(const std::vector<std::string>& hosts) {
  for (size_t rank = 0; rank < hosts.size(); ++rank) rank_statuses_[rank].host = hosts[rank];
}

void Monitor::wait_until(std::string_view what, const std::function<bool()>& done) {
  note_progress();
  waiting_for_ = what;
  lower_rank_asked_.reset();
  // Higher ranks wait a little longer, so that they seldom need to send status requests themselves.
  const Seconds patience = timeout_ + 1s * (static_cast<double>(rank_) / rank_statuses_.size());
  bool finished = false;
  const auto done_once = [&] { return finished = finished || done(); };
  for (Seconds stalled{}; !wait_briefly(patience - stalled, done_once);) stalled = request_statuses(done_once);
  note_progress();
}

void Monitor::note_progress() {
  waiting_for_ = "its own work";
  stalled_ = {};
  watchdog_.feed();
  read_messages(false);
  // This rank may be in a slow call when the next status request comes, so it sends a heartbeat to its neighbours in
  // the job and in the scope, whose answers then include its progress.
  if (time_since(last_heartbeat_) < timeout_ / 16) return;
  last_heartbeat_ = Clock::now();
  const int next = (rank_ + 1) % static_cast<int>(rank_statuses_.size());
  control_channel_.send(next, Topic::progress);
  if (in_scope(next)) return;
  control_channel_.send(rank_ == scope_.back() ? scope_.front() : *std::ranges::upper_bound(scope_, rank_),
                        Topic::progress);
}

bool Monitor::wait_briefly(Seconds limit, const std::function<bool()>& done) {
  Seconds waited{};
  for (auto polled_at = Clock::now(); !done();) {
    const auto now = Clock::now();
    const Seconds gap = std::min<Seconds>(now - std::exchange(polled_at, now), longest_gap);
    waited += gap;
    stalled_ += gap;
    if (waited > limit) return false;
    watchdog_.feed();
    read_messages(false);
    pause_polling(waited);
  }
  return true;
}

void Monitor::read_messages(bool now) {
  if (!now && time_since(last_messages_) < message_poll_interval) return;
  last_messages_ = Clock::now();
  while (const auto message = control_channel_.receive()) {
    RankStatus& sender = rank_statuses_[message->sender];
    switch (message->topic) {
      case Topic::status_request:
        control_channel_.send(message->sender, Topic::answer, stalled_.count(), waiting_for_);
        if (message->sender < rank_ && in_scope(message->sender)) lower_rank_asked_ = Clock::now();
        break;
      case Topic::answer:
        if (sender.asked) sender = {sender.host, true, message->text.data(), Seconds(message->seconds)};
        break;
      case Topic::progress:
        if (in_scope(message->sender)) stalled_ = {};
        break;
      case Topic::fault: another_aborts_ = true; break;
      case Topic::stop: signal_stop(); break;
    }
  }
  if (must_spread_stop_ && stop_signalled()) spread_stop();
}

// The request goes through rank 0 to avoid all-to-all traffic, as a launcher usually signals every rank.
void Monitor::spread_stop() {
  must_spread_stop_ = false;
  if (rank_ > 0) return control_channel_.send(0, Topic::stop);
  for (int rank = 1; rank < std::ssize(rank_statuses_); ++rank) control_channel_.send(rank, Topic::stop);
}

bool Monitor::in_scope(int rank) const { return std::ranges::binary_search(scope_, rank); }

Seconds Monitor::request_statuses(const std::function<bool()>& done) {
  // A lower rank that has sent a status request will send another, so this one need not write to all ranks too.
  if (lower_rank_asked_) {
    const Seconds until_overdue = timeout_ + 2 * time_to_answer - time_since(*lower_rank_asked_);
    if (until_overdue > 0s) return timeout_ - until_overdue;
  }

  for (int rank = 0; rank < std::ssize(rank_statuses_); ++rank) {
    rank_statuses_[rank].answered = false;
    rank_statuses_[rank].asked = in_scope(rank);
    if (rank_statuses_[rank].asked) control_channel_.send(rank, Topic::status_request);
  }
  const auto has_answered = [this](int rank) { return rank_statuses_[rank].answered; };
  wait_briefly(time_to_answer, [&] { return done() || std::ranges::all_of(scope_, has_answered); });
  if (done()) return {};

  Seconds stalled = Seconds::max();
  for (const RankStatus& other : rank_statuses_) stalled = other.answered ? std::min(stalled, other.stalled) : stalled;
  // The ranks began to wait at slightly different moments, which is not worth another status request.
  if (stalled < timeout_ - std::min<Seconds>(timeout_ / 4, 1s)) return stalled;
  abort_job(diagnose_stall(rank_statuses_, timeout_));
}

void Monitor::abort_job(const Error& fault) {
  for (int rank = rank_ + 1; rank < std::ssize(rank_statuses_) && !another_aborts_; ++rank)
    control_channel_.send(rank, Topic::fault);
  wait_briefly(time_to_hear_of_faults, [] { return false; });
  read_messages(true);
  // A launcher takes seconds to end the job, in which a lower rank might find the same error and print it again.
  for (int rank = 0; rank < rank_ && !another_aborts_; ++rank) control_channel_.send(rank, Topic::fault);
  if (another_aborts_) wait_briefly(time_to_be_aborted, [] { return false; });
  log::error(rank_statuses_.size() > 1 ? on_rank(fault, rank_, rank_statuses_[rank_].host) : fault);
  aborting_with_ = fault.code();
  watchdog_.set_limit(time_to_be_aborted);
  console::flush(1s);
  // Open MPI 5's abort notice can overtake the error, and it may drop output after that.
  std::this_thread::sleep_for(time_to_forward_output);
  MPI_Abort(communicator_, static_cast<int>(fault.code()));
  std::_Exit(static_cast<int>(fault.code()));
}

ExitCode Monitor::on_expiry() const {
  if (aborting_with_ != ExitCode::success) return aborting_with_;
  log::error({ExitCode::failure,
              fmt::format("rank {} on {} has been stuck in one call for longer than runtime.timeout", rank_,
                          rank_statuses_[rank_].host),
              "Check that host's storage and GPU. If they are only slow, raise runtime.timeout."});
  return ExitCode::failure;
}

}  // namespace hpctrain::cluster
