#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/sweep/sweep_state.hpp"

namespace hpctrain::sweep {

/// Returns the epochs after which a trial of `epochs` is ranked, ascending. Every trial has the same number of rungs.
std::vector<int64_t> rung_epochs(const SweepState& sweep, int64_t epochs);

/// The trials that compete at one rung.
struct Round {
  int64_t rung = 0;
  std::vector<int64_t> trials;  ///< ascending; some may have got there already
};

/// Returns nothing once the sweep has ended. If all trials at a rung fail, the next best of the rung before take their
/// places.
std::optional<Round> next_round(const SweepState& sweep);
/// Whether the trial has a result for that rung or has failed.
bool has_reached(const TrialRecord& record, int64_t rung);

enum class TrialStatus {
  pending,  ///< it has yet to reach a rung, or to be promoted to the next
  finished,
  pruned,  ///< by halving
  diverged,
  unfit,
};
std::string_view to_string(TrialStatus status);

struct LeaderboardEntry {
  int64_t trial = 0;
  TrialStatus status{};
  std::optional<RungResult> result;  ///< its latest, unless it has failed
};

/// Returns every trial, best first: by the rung reached, then by the metric there, then by number. Failed trials come
/// last.
std::vector<LeaderboardEntry> rank_trials(const SweepState& sweep);

std::optional<double> find_metric(const RungResult& result, std::string_view name);

}  // namespace hpctrain::sweep
