#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/services.hpp"

namespace hpctrain::data {

/// A pool of threads that runs a list of tasks together with its one calling thread.
class WorkerPool {
 public:
  /// The calling thread counts as one of `size`.
  WorkerPool(int size, ThreadStarter& threads);

  int size() const { return static_cast<int>(helpers_.size()) + 1; }
  /// Runs `task(0)` to `task(count - 1)`. If any throw, it rethrows from the lowest such task, whatever the timing.
  void run(int64_t count, const std::function<void(int64_t)>& task);

 private:
  void work(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable_any tasks_waiting_;
  std::condition_variable all_finished_;
  const std::function<void(int64_t)>* task_ = nullptr;
  int64_t next_ = 0;
  int64_t end_ = 0;  ///< a fault lowers it to the task that failed
  int running_ = 0;
  std::exception_ptr fault_;
  std::vector<std::jthread> helpers_;  ///< last, so that they end before the rest goes
};

}  // namespace hpctrain::data
