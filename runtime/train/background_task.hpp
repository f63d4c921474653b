#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <string_view>
#include <thread>

#include "runtime/cluster/monitor.hpp"

namespace hpctrain::train {

/// Runs one piece of work at a time, off the training thread.
class BackgroundTask {
 public:
  explicit BackgroundTask(ThreadStarter& threads) : threads_(threads) {}

  /// The previous work must be done.
  void start(std::function<void()> work);
  bool done() const { return done_; }
  /// The work calls this to show that it is not stuck.
  void heartbeat() { ++beats_; }
  /// The deadline moves on with each heartbeat.
  void wait(cluster::Monitor& monitor, std::string_view what);
  /// What finished work threw, if anything.
  std::exception_ptr fault() const { return done_ ? fault_ : nullptr; }

 private:
  ThreadStarter& threads_;
  std::atomic<bool> done_ = true;
  std::atomic<uint64_t> beats_ = 0;
  std::exception_ptr fault_;
  std::jthread thread_;
};

}  // namespace hpctrain::train
