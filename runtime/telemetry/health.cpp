#include "runtime/telemetry/health.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/log.hpp"

namespace hpctrain::telemetry {
namespace {

constexpr cluster::Seconds longest_survey_interval{60};
constexpr int64_t fewest_steps_to_compare = 5;
constexpr double slow_factor = 1.3;

cluster::Seconds own_time(const WorkDone& work_done) { return work_done.time.data + work_done.time.compute; }

cluster::Seconds lower_median(std::vector<cluster::Seconds> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

}  // namespace

std::vector<int> find_slow_ranks(const std::vector<WorkDone>& work_by_rank) {
  std::vector<cluster::Seconds> times_per_sample;
  std::vector<cluster::Seconds> times;
  for (const WorkDone& work_done : work_by_rank) {
    if (work_done.samples == 0) continue;
    times_per_sample.push_back(own_time(work_done) / work_done.samples);
    times.push_back(own_time(work_done));
  }
  if (times_per_sample.size() < 2) return {};
  const cluster::Seconds usual = lower_median(times_per_sample);
  const cluster::Seconds usual_time = lower_median(times);
  std::vector<int> slow;
  for (int rank = 0; rank < std::ssize(work_by_rank); ++rank) {
    const WorkDone& work_done = work_by_rank[rank];
    // A rank with a small local batch is slow per sample but delays nobody, which shows as time in communication. But a
    // rank that shares its core is also descheduled in the all-reduce, which looks the same, so total time counts too.
    const bool holds_up =
        work_done.time.communication < own_time(work_done) / 2 || own_time(work_done) > slow_factor * usual_time;
    if (work_done.samples > 0 && holds_up && own_time(work_done) > slow_factor * usual * work_done.samples)
      slow.push_back(rank);
  }
  return slow;
}

Health::Health(const startup::Hardware& hardware, cluster::MpiGroup& ranks)
    : hardware_(hardware), ranks_(ranks), named_(ranks.size()) {}

void Health::add_step(const train::TimeSplit& time, int64_t samples) {
  if (!std::exchange(warmed_up_, true)) return;
  ++work_done_.steps;
  work_done_.samples += samples;
  work_done_.time += time;
}

bool Health::calls_survey() {
  if (ranks_.rank() > 0 || cluster::time_since(last_call_) < interval_) return false;
  last_call_ = cluster::Clock::now();
  interval_ = std::min(2 * interval_, longest_survey_interval);
  return true;
}

std::vector<std::optional<placement::GpuUsage>> Health::survey() {
  if (work_done_.steps >= fewest_steps_to_compare)
    warn_of_slow_ranks(cluster::gather_values(ranks_, std::exchange(work_done_, {})));
  if (hardware_.job_placement.device() != config::DeviceKind::cuda) return {};
  return cluster::gather_values(ranks_, hardware_.job_placement.gpu_usage());
}

// Anything can delay a rank once, so it is named only if it is slow twice in a row.
void Health::warn_of_slow_ranks(const std::vector<WorkDone>& work_by_rank) {
  const std::vector<int> slow = find_slow_ranks(work_by_rank);
  for (const int rank : slow) {
    if (named_[rank] || !std::ranges::binary_search(slow_before_, rank)) continue;
    named_[rank] = true;
    const placement::RankPlacement& rank_placement = hardware_.rank_placements[rank];
    const train::TimeSplit& time = work_by_rank[rank].time;
    log::warning(
        fmt::format("rank {} on {}{} is persistently slow, and the others wait for it", rank_placement.rank,
                    rank_placement.host, rank_placement.gpu_uuid.empty() ? "" : " (" + rank_placement.gpu_uuid + ")"),
        time.data > time.compute / 4
            ? "It waits for its data. Check that host's storage, and that the rank has CPUs to spare."
            : "Check that host for other jobs and for a throttled GPU, or leave it out of the job.");
  }
  slow_before_ = slow;
}

}  // namespace hpctrain::telemetry
