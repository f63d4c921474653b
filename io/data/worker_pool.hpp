#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/services.hpp"
#include "core/shape.hpp"

namespace hpctrain::data {

/// A pool of threads that runs a list of tasks together with its one calling thread.
class WorkerPool {
 public:
  using Task = std::function<void(int64_t)>;

  /// The calling thread counts as one of `size`.
  WorkerPool(int size, ThreadStarter& threads);

  int size() const { return static_cast<int>(helpers_.size()) + 1; }
  /// Runs `task(0)` to `task(count - 1)`. If any throw, it rethrows from the lowest such task, whatever the timing.
  void run(int64_t count, const Task& task);
  /// Does the same from within a task, with whichever threads of its pool are idle. Elsewhere it is a plain loop.
  static void fork(int64_t count, const Task& task);

 private:
  struct Job;

  Job* open_job() const;
  void work(Job& job, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Job*> jobs_;
  std::vector<std::jthread> helpers_;  ///< last, so that they end before the rest goes
};

/// Forks `use(first, count)` over an array, in pieces that are just worth waking a thread for.
template <typename Use>
void fork_pieces(int64_t elements, size_t element_bytes, const Use& use) {
  const auto piece = static_cast<int64_t>((size_t{1} << 20) / element_bytes);
  if (elements < 2 * piece) return use(0, elements);
  const auto task = [&](int64_t number) { use(number * piece, std::min(piece, elements - number * piece)); };
  WorkerPool::fork(ceil_div(elements, piece), std::cref(task));
}

inline void fork_copy(const std::byte* from, size_t bytes, std::byte* to) {
  fork_pieces(static_cast<int64_t>(bytes), 1,
              [&](int64_t first, int64_t count) { std::copy_n(from + first, count, to + first); });
}

}  // namespace hpctrain::data
