#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace hpctrain::tools {

/// Logs the progress of one pass through the data: at each tenth of it, and after 30 seconds without a line.
class Progress {
 public:
  /// `verb` is as in "written". A pass of no more than `quiet_bytes` has no lines at its tenths.
  Progress(std::string verb, double total_bytes, uint64_t quiet_bytes);

  void add(uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  std::string verb_;
  double total_;
  bool reports_tenths_;
  double done_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point reported_ = started_;
};

}  // namespace hpctrain::tools
