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

/// Replays successive halving over the stored results, as far as they go.
class Bracket {
 public:
  explicit Bracket(const SweepState& sweep)
      : sweep_(sweep),
        rungs_(std::ssize(rung_epochs(sweep, 1))),
        eliminated_(sweep.trials.size()),
        reached_(sweep.trials.size(), -1) {
    while (!replay()) {
    }
  }

  const std::optional<Round>& open_round() const { return open_; }
  /// Returns the highest rung at which the trial was ranked, or -1.
  int64_t reached(int64_t trial) const { return reached_[trial]; }

 private:
  /// Returns false if all trials of a later rung have failed. It then eliminates them, so that a replay promotes
  /// others.
  bool replay() {
    Round round;
    for (int64_t trial = 0; trial < std::ssize(sweep_.trials); ++trial) {
      if (!eliminated_[trial]) round.trials.push_back(trial);
    }
    for (; round.rung < rungs_; ++round.rung) {
      std::vector<int64_t> best = rank_round(round);
      const auto is_there = [&](int64_t trial) { return has_reached(sweep_.trials[trial].record, round.rung); };
      if (!std::ranges::all_of(round.trials, is_there)) {
        open_ = round;
        return true;
      }
      if (best.empty()) {
        for (const int64_t trial : round.trials) eliminated_[trial] = true;
        return round.rung == 0;
      }
      best.resize(std::min(std::ssize(best), ceil_div(std::ssize(round.trials), sweep_.halving.value_or(1))));
      std::ranges::sort(best);
      round.trials = std::move(best);
    }
    return true;
  }

  /// Returns the round's trials that have a result at its rung, best first.
  std::vector<int64_t> rank_round(const Round& round) {
    std::vector<int64_t> ranked;
    std::vector<double> costs(sweep_.trials.size());
    for (const int64_t trial : round.trials) {
      const RungResult* result = result_at(sweep_.trials[trial].record, round.rung);
      if (!result) continue;
      ranked.push_back(trial);
      costs[trial] = cost_of(*result, sweep_.metric);
      reached_[trial] = std::max(reached_[trial], round.rung);
    }
    std::ranges::sort(ranked, {}, [&](int64_t trial) { return std::pair(costs[trial], trial); });
    return ranked;
  }

  const SweepState& sweep_;
  int64_t rungs_;
  std::vector<bool> eliminated_;
  std::vector<int64_t> reached_;
  std::optional<Round> open_;
};

LeaderboardEntry entry_of(int64_t trial, const TrialRecord& record, const Bracket& bracket) {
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
    leaderboard.push_back(entry_of(trial, sweep.trials[trial].record, bracket));
  std::ranges::sort(leaderboard, {}, [&](const LeaderboardEntry& entry) {
    const bool failed = sweep.trials[entry.trial].record.fault != TrialFault::none;
    if (!entry.result) return std::tuple(int64_t{failed ? 2 : 1}, 0.0, entry.trial);
    return std::tuple(-bracket.reached(entry.trial), cost_of(*entry.result, sweep.metric), entry.trial);
  });
  return leaderboard;
}

std::optional<double> find_metric(const RungResult& result, std::string_view name) {
  const auto metric = std::ranges::find(result.metrics, name, &Metric::name);
  return metric == result.metrics.end() ? std::nullopt : std::optional(metric->value);
}

}  // namespace hpctrain::sweep
