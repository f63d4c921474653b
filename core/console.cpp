#include "core/console.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace hpctrain::console {
namespace {

using Moment = std::chrono::steady_clock::time_point;

constexpr std::chrono::milliseconds usual_write{100};
// By default Linux lets any user make a pipe this large.
constexpr size_t largest_pipe = 1 << 20;

class Stream {
 public:
  explicit Stream(int descriptor) : descriptor_(descriptor) {}

  void write(std::string text, bool is_fault) {
    std::unique_lock lock(mutex_);
    if (!start_writer()) {
      write_all(descriptor_, text);
      return;
    }
    const bool kept_up = is_idle();
    bytes_ += text.size();
    backlog_.push_back({std::move(text), is_fault});
    if (bytes_ > backlog_bytes) drop_oldest(backlog_bytes / 2);
    queued_.notify_one();
    if (kept_up) written_.wait_for(lock, usual_write, [this] { return is_idle(); });
  }

  bool is_behind() {
    const std::lock_guard lock(mutex_);
    return !is_idle();
  }

  void flush(Moment deadline) {
    std::unique_lock lock(mutex_);
    if (is_idle() || given_up_) return;
    if (!written_.wait_until(lock, deadline, [this] { return bytes_ <= largest_pipe / 2; }))
      drop_oldest(largest_pipe / 2);
    fcntl(descriptor_, F_SETPIPE_SZ, static_cast<int>(largest_pipe));
    deadline = std::max(deadline, std::chrono::steady_clock::now() + 3 * usual_write);
    given_up_ = !written_.wait_until(lock, deadline, [this] { return is_idle(); });
  }

 private:
  struct Entry {
    std::string text;
    bool is_fault = false;
  };

  bool is_idle() const { return backlog_.empty() && !writing_; }

  /// Failure is not thrown, since a process that cannot start a thread must still be able to print that error.
  bool start_writer() {
    try {
      if (!has_writer_) std::thread([this] { write_backlog(); }).detach();
      has_writer_ = true;
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  void drop_oldest(size_t bytes_kept) {
    for (const bool spare_faults : {true, false}) {
      std::erase_if(backlog_, [&](const Entry& entry) {
        if (bytes_ <= bytes_kept || (spare_faults && entry.is_fault)) return false;
        bytes_ -= entry.text.size();
        dropped_lines_ += std::ranges::count(entry.text, '\n');
        return true;
      });
    }
  }

  [[noreturn]] void write_backlog() {
    std::unique_lock lock(mutex_);
    for (;;) {
      queued_.wait(lock, [this] { return !backlog_.empty(); });
      const std::string text = std::move(backlog_.front().text);
      backlog_.pop_front();
      bytes_ -= text.size();
      const int64_t dropped = std::exchange(dropped_lines_, 0);
      writing_ = true;
      lock.unlock();
      if (dropped > 0) write_gap(dropped);
      write_all(descriptor_, text);
      lock.lock();
      writing_ = false;
      given_up_ = given_up_ && !is_idle();
      written_.notify_all();
    }
  }

  void write_gap(int64_t lines) const {
    std::array<char, 96> note{};
    fmt::format_to_n(note.data(), note.size() - 1, "[{} lines of the log were dropped while nothing read it]\n", lines);
    write_all(descriptor_, note.data());
  }

  int descriptor_;
  std::mutex mutex_;
  std::condition_variable queued_, written_;
  std::deque<Entry> backlog_;
  size_t bytes_ = 0;
  int64_t dropped_lines_ = 0;
  bool has_writer_ = false;
  bool writing_ = false;
  bool given_up_ = false;  ///< a flush has waited in vain, and the reader has not caught up since
};

// The streams are never destroyed, since a writer may be blocked when the process ends.
Stream& standard_output() {
  static Stream* const stream = new Stream(STDOUT_FILENO);
  return *stream;
}

Stream& standard_error() {
  static Stream* const stream = new Stream(STDERR_FILENO);
  return *stream;
}

/// If stdout and stderr are the same file, one backlog keeps their order. Otherwise neither waits for the other.
Stream& progress_stream() {
  struct stat output {};
  struct stat error {};
  const bool are_one = fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
                       output.st_dev == error.st_dev && output.st_ino == error.st_ino;
  return are_one ? standard_error() : standard_output();
}

}  // namespace

void write_progress(std::string text) { progress_stream().write(std::move(text), false); }

void write_fault(std::string text) { standard_error().write(std::move(text), true); }

bool is_behind() { return progress_stream().is_behind(); }

void flush(std::chrono::milliseconds patience) {
  const Moment deadline = std::chrono::steady_clock::now() + patience;
  standard_error().flush(deadline);
  standard_output().flush(deadline);
}

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    if (const ssize_t written = ::write(descriptor, text.data(), text.size()); written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      // Another process that shares the descriptor has made it non-blocking.
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace hpctrain::console
