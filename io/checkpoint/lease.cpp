#include "io/checkpoint/lease.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <system_error>

#include "core/error.hpp"
#include "io/checkpoint/lease_file.hpp"

namespace hpctrain::checkpoint {
namespace {

constexpr std::chrono::seconds refresh_period{1};
/// A refresh counts as overdue after this long, which is well before another job may find the lease stale.
constexpr int64_t overdue_seconds = 10;

/// Unlike steady_clock, this clock runs while the host is suspended, as those of jobs on other hosts do.
int64_t seconds_since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec;
}

Error lease_fault(const std::filesystem::path& folder, const std::system_error& fault) {
  return {ExitCode::cannot_write, "cannot write the output folder " + folder.string() + ": " + fault.code().message(),
          "Check the free space, your quota and your rights there, or set output.dir to another folder."};
}

}  // namespace

struct Lease::State {
  explicit State(const std::filesystem::path& dir) : folder(dir), file(dir) {}

  void refresh() {
    const std::lock_guard guard(refreshing);
    const int64_t before = seconds_since_boot();
    if (!lost && !file.refresh()) lost = true;
    refreshed = before;
  }

  void keep_refreshing(const std::stop_token& stop) {
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any sleeper;
    while (!sleeper.wait_for(lock, stop, refresh_period, [&] { return stop.stop_requested(); })) {
      try {
        refresh();
      } catch (const std::system_error&) {
        continue;  // If the fault lasts, `check` reports it.
      }
    }
  }

  std::filesystem::path folder;
  LeaseFile file;
  std::mutex refreshing;
  std::atomic<int64_t> refreshed = seconds_since_boot();
  std::atomic<bool> lost = false;
  std::jthread refresher;
};

Lease::Lease(const std::filesystem::path& folder, ThreadStarter& threads, const Heartbeat& heartbeat)
    : state_(std::make_unique<State>(folder)) {
  try {
    state_->file.acquire(heartbeat);
  } catch (const std::system_error& fault) {
    throw lease_fault(folder, fault);
  }
  state_->refresher =
      threads.start_thread([state = state_.get()](const std::stop_token& stop) { state->keep_refreshing(stop); });
}

Lease::~Lease() = default;

void Lease::check() const {
  try {
    if (seconds_since_boot() - state_->refreshed > overdue_seconds) state_->refresh();
  } catch (const std::system_error& fault) {
    throw lease_fault(state_->folder, fault);
  }
  if (!state_->lost) return;
  throw Error(ExitCode::cannot_write,
              "another job has taken over the output folder " + state_->folder.string() + ", or its lease was removed",
              "This job stops so that two do not write there. If no other is running, the same command resumes.");
}

}  // namespace hpctrain::checkpoint
