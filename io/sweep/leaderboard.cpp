#include "io/sweep/leaderboard.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/shape.hpp"
#include "io/output/metrics_log.hpp"

namespace hpctrain::sweep {
namespace {

const RungResult* result_at(const TrialRecord& record, int64_t rung) {
  if (rung < std::ssize(record.results)) return &record.results[rung];
  return !record.results.empty() && record.results.back().finished ? &record.results.back() : nullptr;
}

/// Lower is better.
double cost_of(const RungResult& result, const std::string& metric) {
  const std::optional<double> value = find_metric(result, metric);
  if (!value) return HUGE_VAL;
  return output::higher_is_better(metric) ? -*value : *value;
}

/// Plays the rungs through, as far as the records go.
class Bracket {
 public:
  explicit Bracket(const SweepState& sweep)
      : sweep_(sweep),
        rungs_(std::ssize(rung_epochs(sweep, 1))),
        struck_out_(sweep.trials.size()),
        reached_(sweep.trials.size(), -1) {
    while (!play()) {
    }
  }

  const std::optional<Round>& open_round() const { return open_; }
  /// The highest rung at which the trial was judged, or -1.
  int64_t reached(int64_t trial) const { return reached_[trial]; }

 private:
  /// Fails if a whole later round has failed, whose trials it then strikes out.
  bool play() {
    Round round;
    for (int64_t trial = 0; trial < std::ssize(sweep_.trials); ++trial) {
      if (!struck_out_[trial]) round.trials.push_back(trial);
    }
    for (; round.rung < rungs_; ++round.rung) {
      std::vector<int64_t> best = judge(round);
      const auto is_there = [&](int64_t trial) { return has_reached(sweep_.trials[trial].record, round.rung); };
      if (!std::ranges::all_of(round.trials, is_there)) {
        open_ = round;
        return true;
      }
      if (best.empty()) {
        for (const int64_t trial : round.trials) struck_out_[trial] = true;
        return round.rung == 0;
      }
      best.resize(std::min(std::ssize(best), ceil_div(std::ssize(round.trials), sweep_.halving.value_or(1))));
      std::ranges::sort(best);
      round.trials = std::move(best);
    }
    return true;
  }

  /// Those that have a result there, best first.
  std::vector<int64_t> judge(const Round& round) {
    std::vector<int64_t> judged;
    std::vector<double> costs(sweep_.trials.size());
    for (const int64_t trial : round.trials) {
      const RungResult* result = result_at(sweep_.trials[trial].record, round.rung);
      if (!result) continue;
      judged.push_back(trial);
      costs[trial] = cost_of(*result, sweep_.metric);
      reached_[trial] = std::max(reached_[trial], round.rung);
    }
    std::ranges::sort(judged, {}, [&](int64_t trial) { return std::pair(costs[trial], trial); });
    return judged;
  }

  const SweepState& sweep_;
  int64_t rungs_;
  std::vector<bool> struck_out_;
  std::vector<int64_t> reached_;
  std::optional<Round> open_;
};

LeaderboardEntry leaderboard_entry_of(int64_t trial, const TrialRecord& record, const Bracket& bracket) {
  if (record.fault != TrialFault::none)
    return {trial, record.fault == TrialFault::diverged ? TrialStatus::diverged : TrialStatus::unfit, std::nullopt};
  if (bracket.reached(trial) < 0) return {trial, TrialStatus::pending, std::nullopt};
  const RungResult& result = *result_at(record, bracket.reached(trial));
  if (result.finished) return {trial, TrialStatus::finished, result};
  const bool goes_on = bracket.open_round() && std::ranges::binary_search(bracket.open_round()->trials, trial);
  return {trial, goes_on ? TrialStatus::pending : TrialStatus::pruned, result};
}

}  // namespace

// Rounding up at each division gives the same as rounding up once, and cannot overflow.
std::vector<int64_t> rung_epochs(const SweepState& sweep, int64_t epochs) {
  std::vector<int64_t> rungs{epochs};
  if (!sweep.halving || sweep.trials.empty()) return rungs;
  int64_t longest = std::ranges::max_element(sweep.trials, {}, &Trial::epochs)->epochs;
  while (longest > 1 && (longest = ceil_div(longest, *sweep.halving)) >= sweep.min_epochs)
    rungs.insert(rungs.begin(), ceil_div(rungs.front(), *sweep.halving));
  return rungs;
}

std::optional<Round> next_round(const SweepState& sweep) { return Bracket(sweep).open_round(); }

bool has_reached(const TrialRecord& record, int64_t rung) {
  return record.fault != TrialFault::none || result_at(record, rung) != nullptr;
}

std::string_view to_string(TrialStatus status) {
  switch (status) {
    case TrialStatus::pending: break;
    case TrialStatus::finished: return "finished";
    case TrialStatus::pruned: return "pruned";
    case TrialStatus::diverged: return "diverged";
    case TrialStatus::unfit: return "unfit";
  }
  return "pending";
}

std::vector<LeaderboardEntry> rank_trials(const SweepState& sweep) {
  const Bracket bracket(sweep);
  std::vector<LeaderboardEntry> leaderboard;
  leaderboard.reserve(sweep.trials.size());
  for (int64_t trial = 0; trial < std::ssize(sweep.trials); ++trial)
    leaderboard.push_back(leaderboard_entry_of(trial, sweep.trials[trial].record, bracket));
  std::ranges::sort(leaderboard, {}, [&](const LeaderboardEntry& leaderboard_entry) {
    const bool failed = sweep.trials[leaderboard_entry.trial].record.fault != TrialFault::none;
    if (!leaderboard_entry.result) return std::tuple(int64_t{failed ? 2 : 1}, 0.0, leaderboard_entry.trial);
    return std::tuple(-bracket.reached(leaderboard_entry.trial), cost_of(*leaderboard_entry.result, sweep.metric),
                      leaderboard_entry.trial);
  });
  return leaderboard;
}

std::optional<double> find_metric(const RungResult& result, std::string_view name) {
  const auto metric = std::ranges::find(result.metrics, name, &Metric::name);
  return metric == result.metrics.end() ? std::nullopt : std::optional(metric->value);
}

}  // namespace hpctrain::sweep
