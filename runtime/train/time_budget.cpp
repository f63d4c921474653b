#include "runtime/train/time_budget.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "runtime/train/stepper.hpp"

namespace hpctrain::train {
namespace {

constexpr double slow_storage_bytes_a_second = 50e6;

}  // namespace

std::optional<cluster::Seconds> find_time_allowed(std::optional<cluster::Seconds> time_limit,
                                                  cluster::Clock::time_point started) {
  const char* text = std::getenv("HPCTRAIN_DEADLINE");
  if (!text || trim(text).empty()) return time_limit;
  const std::optional<double> deadline = parse_finite(trim(text));
  if (!deadline) {
    throw Error(ExitCode::bad_config, fmt::format("HPCTRAIN_DEADLINE is '{}', which is not a time", text),
                "Give it in Unix seconds, as from `date -d '+2 hours' +%s`, or unset it.");
  }
  const cluster::Seconds allowed =
      cluster::Seconds(*deadline) - std::chrono::system_clock::now().time_since_epoch() + cluster::time_since(started);
  return std::min(allowed, time_limit.value_or(allowed));
}

TimeBudget::TimeBudget(std::optional<cluster::Seconds> allowed, size_t checkpoint_bytes)
    : allowed_(allowed), save_(checkpoint_bytes / slow_storage_bytes_a_second) {}

// A slow step is remembered for a while, as another may follow.
void TimeBudget::note_step(cluster::Seconds taken) { step_ = std::max(taken, 0.9 * step_); }

void TimeBudget::note_save(cluster::Seconds taken) {
  save_ = std::exchange(save_timed_, true) ? std::max(save_, taken) : taken;
}

bool TimeBudget::is_nearly_spent(cluster::Seconds elapsed) const {
  if (!allowed_) return false;
  // Stopping takes the steps in flight, the step that carries the stop vote and those launched before it is read; a
  // save that is under way and the final one; and time for the processes to exit.
  const cluster::Seconds work = (2 * Stepper::lag) * step_ + 2 * save_;
  const cluster::Seconds exit = std::clamp<cluster::Seconds>(*allowed_ / 4, cluster::Seconds(0), cluster::Seconds(2)) +
                                std::min<cluster::Seconds>(*allowed_ / 100, cluster::Seconds(20));
  return elapsed + 1.25 * work + exit >= *allowed_;
}

}  // namespace hpctrain::train
