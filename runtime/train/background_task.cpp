#include "runtime/train/background_task.hpp"

namespace hpctrain::train {

void BackgroundTask::start(std::function<void()> work) {
  done_ = false;
  thread_ = threads_.start_thread([this, work = std::move(work)](const std::stop_token& /*stop*/) {
    try {
      work();
    } catch (const std::exception&) {
      fault_ = std::current_exception();
    }
    done_ = true;
  });
}

void BackgroundTask::wait(cluster::Monitor& monitor, std::string_view what) {
  while (!done_) {
    monitor.wait_until(what, [this, seen = beats_.load()] { return done_ || beats_ != seen; });
  }
}

}  // namespace hpctrain::train
