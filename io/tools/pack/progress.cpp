#include "io/tools/pack/progress.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"

namespace hpctrain::tools {

Progress::Progress(std::string verb, double total_bytes, uint64_t quiet_bytes)
    : verb_(std::move(verb)), total_(total_bytes), reports_tenths_(total_bytes > static_cast<double>(quiet_bytes)) {}

void Progress::add(uint64_t bytes) {
  const double tenths_before = std::floor(10 * done_ / total_);
  done_ += static_cast<double>(bytes);
  const Clock::time_point now = Clock::now();
  const bool new_tenth = reports_tenths_ && std::floor(10 * done_ / total_) > tenths_before;
  if (done_ >= total_ || (!new_tenth && now - reported_ < std::chrono::seconds(30))) return;
  reported_ = now;
  const double seconds = std::chrono::duration<double>(now - started_).count();
  log::info(fmt::format("{:.0f}% {}: {} of {}, {} to go", std::floor(100 * done_ / total_), verb_,
                        format_bytes(static_cast<uint64_t>(done_)), format_bytes(static_cast<uint64_t>(total_)),
                        format_duration(seconds * (total_ - done_) / done_)));
}

}  // namespace hpctrain::tools
