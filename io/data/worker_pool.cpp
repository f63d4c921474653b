#include "io/data/worker_pool.hpp"

#include <exception>
#include <utility>

namespace hpctrain::data {
namespace {

thread_local WorkerPool* pool_of_running_task = nullptr;

}  // namespace

struct WorkerPool::Job {
  bool has_tasks() const { return next < end; }

  const Task& task;
  int64_t end;  ///< a fault lowers it to the task that failed
  int64_t next = 0;
  int running = 0;
  bool is_awaited = false;
  std::exception_ptr fault;
};

WorkerPool::WorkerPool(int size, ThreadStarter& threads) {
  jobs_.reserve(2 * static_cast<size_t>(size));
  for (int helper = 1; helper < size; ++helper) {
    helpers_.push_back(threads.start_thread([this](const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      while (changed_.wait(lock, stop, [&] { return open_job() != nullptr; })) work(*open_job(), lock);
    }));
  }
}

// The oldest job has the largest tasks, which cost the least to share.
WorkerPool::Job* WorkerPool::open_job() const {
  const auto open = std::ranges::find_if(jobs_, &Job::has_tasks);
  return open == jobs_.end() ? nullptr : *open;
}

void WorkerPool::work(Job& job, std::unique_lock<std::mutex>& lock) {
  WorkerPool* const outer = std::exchange(pool_of_running_task, this);
  for (++job.running; job.has_tasks();) {
    const int64_t number = job.next++;
    std::exception_ptr fault;
    lock.unlock();
    try {
      job.task(number);
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    if (fault && number < job.end) {
      job.fault = fault;
      job.end = number;
    }
  }
  pool_of_running_task = outer;
  if (--job.running == 0 && job.is_awaited) changed_.notify_all();
}

void WorkerPool::run(int64_t count, const Task& task) {
  // A thread that is inside a task may hold locks and scratch memory, so it must not start on another's work.
  const bool may_help = pool_of_running_task == nullptr;
  Job job{task, count};
  std::unique_lock lock(mutex_);
  jobs_.push_back(&job);
  if (count > 1) changed_.notify_all();
  work(job, lock);
  for (job.is_awaited = true; job.running > 0;) {
    Job* other = may_help ? open_job() : nullptr;
    other != nullptr ? work(*other, lock) : changed_.wait(lock);
  }
  std::erase(jobs_, &job);
  if (job.fault) std::rethrow_exception(job.fault);
}

void WorkerPool::fork(int64_t count, const Task& task) {
  if (pool_of_running_task != nullptr && count > 1) return pool_of_running_task->run(count, task);
  for (int64_t number = 0; number < count; ++number) task(number);
}

}  // namespace hpctrain::data
