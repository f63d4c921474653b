#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "core/error.hpp"
#include "runtime/cluster/clock.hpp"

namespace hpctrain::cluster {

/// Ends the process when its main thread is stuck in a call that does not return. It calls neither MPI nor CUDA.
/// Time for which the whole process was suspended does not count.
class Watchdog {
 public:
  /// `on_expiry` runs on the watchdog's thread, and returns the exit code.
  Watchdog(Seconds limit, std::function<ExitCode()> on_expiry);

  void set_limit(Seconds limit) { limit_ = limit.count(); }
  /// Restarts the timer.
  void feed() { fed_.store(true, std::memory_order_relaxed); }

 private:
  std::atomic<double> limit_;
  std::atomic<bool> fed_ = false;
  std::jthread thread_;
};

}  // namespace hpctrain::cluster
