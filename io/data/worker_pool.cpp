#include "io/data/worker_pool.hpp"

#include <utility>

namespace hpctrain::data {

WorkerPool::WorkerPool(int size, ThreadStarter& threads) {
  for (int helper = 1; helper < size; ++helper) {
    helpers_.push_back(threads.start_thread([this](const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      while (tasks_waiting_.wait(lock, stop, [&] { return next_ < end_; })) work(lock);
    }));
  }
}

void WorkerPool::work(std::unique_lock<std::mutex>& lock) {
  for (++running_; next_ < end_;) {
    const int64_t number = next_++;
    std::exception_ptr fault;
    lock.unlock();
    try {
      (*task_)(number);
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    if (fault && number < end_) {
      fault_ = fault;
      end_ = number;
    }
  }
  if (--running_ == 0) all_finished_.notify_one();
}

void WorkerPool::run(int64_t count, const std::function<void(int64_t)>& task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  next_ = 0;
  end_ = count;
  if (count > 1) tasks_waiting_.notify_all();
  work(lock);
  all_finished_.wait(lock, [&] { return running_ == 0; });
  if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
}

}  // namespace hpctrain::data
