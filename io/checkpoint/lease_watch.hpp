#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>

#include "io/checkpoint/lease_owner.hpp"

namespace hpctrain::checkpoint {

/// Decides whether another job's lease is stale by polling its file. It uses only this host's clock.
class LeaseWatch {
 public:
  using Seconds = std::chrono::duration<double>;
  enum class Verdict { wait, take_over, refuse };

  static constexpr Seconds stale_after{30};
  /// An owner that is just exiting gets this long to release the lease.
  static constexpr Seconds grace{3};

  /// `text` is the lease file, and `elapsed` the time since the last look.
  Verdict look(const std::string& text, Liveness liveness, Seconds elapsed) {
    if (first_text_) {
      // Storage that stalled the watcher may have stalled the owner too.
      watched_ += std::min(elapsed, Seconds(1));
    } else {
      first_text_ = text;
    }
    if (liveness == Liveness::gone) return Verdict::take_over;
    if (liveness == Liveness::alive || text != *first_text_) return watched_ >= grace ? Verdict::refuse : Verdict::wait;
    return watched_ >= stale_after ? Verdict::take_over : Verdict::wait;
  }

  Seconds watched() const { return watched_; }

 private:
  std::optional<std::string> first_text_;
  Seconds watched_{0};
};

}  // namespace hpctrain::checkpoint
