#include "io/data/conventions/time_series.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace hpctrain::data {
namespace {

/// Returns the dimension that gives the times of the shard's rows, or null.
const Dimension* time_of_rows(const Shard& shard) {
  const StoredArray& array = shard.array;
  for (int axis = 0; axis < std::ssize(array.dimensions); ++axis) {
    // A file that is one sample may be one time.
    const bool counts_samples = shard.sample_axis ? axis == shard.sample_axis : array.shape[axis] == 1;
    if (counts_samples && array.dimensions[axis].is_time) return &array.dimensions[axis];
  }
  return shard.rows() == 1 && array.moment.is_time ? &array.moment : nullptr;
}

struct TimedRow {
  int64_t time;
  int64_t row;  ///< among those of all the shards
  size_t shard;

  auto operator<=>(const TimedRow&) const = default;  // NOLINT(modernize-use-nullptr): the compiler's own `<=> 0`
};

/// Returns the first two rows with the same time, adjacent in sorted order, for which `clash(earlier, later)` holds.
template <typename Clash>
std::optional<std::pair<TimedRow, TimedRow>> find_repeated_time(std::span<const Shard> shards, Clash clash) {
  std::map<std::string_view, std::vector<TimedRow>> by_clock;
  int64_t start = 0;
  for (size_t shard = 0; shard < shards.size(); start += shards[shard++].rows()) {
    const Dimension* time = time_of_rows(shards[shard]);
    if (time == nullptr) continue;
    std::vector<TimedRow>& rows = by_clock[time->clock];
    int64_t row = start;
    for (const TimeRun& run : time->times) {
      for (int64_t step = 0; step < run.count; ++step) rows.push_back({run.first + step * run.step, row++, shard});
    }
  }
  for (auto& [clock, rows] : by_clock) {
    std::ranges::sort(rows);
    const auto found = std::ranges::adjacent_find(
        rows, [&](const TimedRow& one, const TimedRow& next) { return one.time == next.time && clash(one, next); });
    if (found != rows.end()) return std::pair(found[0], found[1]);
  }
  return std::nullopt;
}

std::string place_of_row(std::span<const Shard> shards, const TimedRow& timed) {
  int64_t row = timed.row;
  for (const Shard& shard : shards.first(timed.shard)) row -= shard.rows();
  return fmt::format("row {} of {}", row, shards[timed.shard].array.file);
}

}  // namespace

bool samples_are_times(std::span<const Shard> shards) {
  return std::ranges::any_of(shards, [&](const Shard& shard) {
    const Dimension* time = time_of_rows(shard);
    // A scalar time that all files share describes the whole data set, and does not make it a time series.
    return time != nullptr &&
           (time != &shard.array.moment || time->times.empty() || *time != shards.front().array.moment);
  });
}

bool shards_share_a_time(std::span<const Shard> shards) {
  const auto in_two_shards = [](const TimedRow& one, const TimedRow& next) { return one.shard != next.shard; };
  return samples_are_times(shards) && find_repeated_time(shards, in_two_shards);
}

void check_tail_is_apart(std::span<const Shard> shards, int64_t first_held) {
  if (!samples_are_times(shards)) return;
  const auto rows = find_repeated_time(shards, [&](const TimedRow& one, const TimedRow& next) {
    return one.row < first_held && next.row >= first_held;
  });
  if (!rows) return;
  throw Error(
      ExitCode::bad_config,
      fmt::format("data.validation_fraction holds out {}, but {} has the same time and is trained on",
                  place_of_row(shards, rows->second), place_of_row(shards, rows->first)),
      "Remove the overlap, choose a fraction that ends between two times, or put the times to hold out in files "
      "of their own for data.validation. If the samples are independent, set data.validation_split = spread.");
}

void check_times_are_unmixed(std::span<const Shard> shards) {
  const auto mixed = std::ranges::find_if(shards, [](const Shard& shard) { return shard.array.has_mixed_times; });
  if (mixed == shards.end()) return;
  throw Error(ExitCode::bad_config,
              mixed->array.file +
                  " was packed from a time series, with --shuffle or from files that share times, so "
                  "data.validation_fraction would hold out near copies of training samples",
              "Pack the times to hold out apart, for data.validation. If the samples are independent, set "
              "data.validation_split = spread.");
}

}  // namespace hpctrain::data
