#pragma once

#include <map>
#include <vector>

#include "io/report/drawing/curve.hpp"
#include "io/report/drawing/markup.hpp"
#include "io/sweep/leaderboard.hpp"

namespace hpctrain::report {

/// The sweep's metric over the epochs, by trial. Only trials that have an entry are drawn one by one.
using TrialCurves = std::map<int64_t, Curve>;

/// NaN if the trial has no such result.
double metric_of(const sweep::LeaderboardEntry& entry, std::string_view metric);

/// Draws the trials' curves, and the metric against each swept key. `leaderboard` is as `rank_trials` returns it.
Markup sweep_charts(const sweep::SweepState& sweep, const std::vector<sweep::LeaderboardEntry>& leaderboard,
                    const TrialCurves& curves);

}  // namespace hpctrain::report
