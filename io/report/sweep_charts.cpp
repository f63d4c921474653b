#include "io/report/sweep_charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.hpp"
#include "io/output/metrics_log.hpp"
#include "io/report/drawing/chart.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/run_files.hpp"
#include "io/sweep/sweep_folder.hpp"

namespace hpctrain::report {
namespace {

constexpr size_t columns_of_all_curves = 6000;
/// This many characters fit along the foot of a chart on a phone.
constexpr size_t characters_across = 44;

bool has_failed(const sweep::LeaderboardEntry& entry) {
  return entry.status == sweep::TrialStatus::diverged || entry.status == sweep::TrialStatus::unfit;
}

/// Where a swept key's values lie along an axis.
struct KeyAxis {
  Scale scale;
  std::vector<double> by_trial;
  bool needs_room = false;  ///< its labels do not fit side by side
};

/// Long values, as paths and layers are, tend to differ only towards their ends.
void drop_shared_words(std::vector<std::string>& names) {
  std::string_view shared = names.front();
  for (const std::string& name : names) shared = {shared.begin(), std::ranges::mismatch(shared, name).in1};
  const size_t boundary = shared.find_last_of(" /");
  if (boundary == std::string_view::npos) return;
  for (std::string& name : names) name.replace(0, boundary, "\u2026");
}

KeyAxis named_axis(const sweep::SweepState& sweep, size_t key) {
  std::map<std::string_view, double> places;
  std::vector<std::string> names;
  std::vector<double> by_trial;
  size_t longest = 0;
  for (const sweep::Trial& trial : sweep.trials) {
    const auto [entry, is_new] = places.emplace(trial.values[key], static_cast<double>(names.size()));
    if (is_new) names.emplace_back(entry->first.empty() ? "(default)" : entry->first);
    longest = std::max(longest, names.back().size());
    by_trial.push_back(entry->second);
  }
  if (longest > longest_tick_label) drop_shared_words(names);
  return {Scale::named(names), by_trial, names.size() * (longest + 1) > characters_across};
}

KeyAxis key_axis(const sweep::SweepState& sweep, size_t key) {
  std::vector<double> numbers;
  for (const sweep::Trial& trial : sweep.trials) {
    const std::optional<double> number = parse_finite(trial.values[key]);
    if (!number) return named_axis(sweep, key);
    numbers.push_back(*number);
  }
  const std::set<double> distinct(numbers.begin(), numbers.end());
  Scale scale = Scale::fitting({distinct.begin(), distinct.end()});
  if (scale.is_logarithmic() || distinct.size() > 6) return {std::move(scale), numbers};
  // A short list, as 0 | 1e-4 | 1e-2, reads best with a tick for each value.
  std::vector<std::string> names(distinct.size());
  for (double& number : numbers) {
    const auto index = std::distance(distinct.begin(), distinct.find(number));
    names[index] = figure(number);
    number = static_cast<double>(index);
  }
  return {Scale::named(names), numbers};
}

/// The trials so far behind that a scale with them in it would flatten the differences among the good ones.
std::set<int64_t> find_stragglers(const std::vector<sweep::LeaderboardEntry>& leaderboard, std::string_view metric) {
  const double sign = output::higher_is_better(metric) ? -1 : 1;
  std::vector<std::pair<double, int64_t>> costs;
  for (const sweep::LeaderboardEntry& entry : leaderboard) {
    const double score = metric_of(entry, metric);
    if (std::isfinite(score)) costs.emplace_back(sign * score, entry.trial);
  }
  if (costs.size() < 3) return {};
  std::ranges::sort(costs);
  const double median = costs[costs.size() / 2].first;
  const double limit = median + std::max(5 * (median - costs.front().first), 0.25 * std::abs(median));
  std::set<int64_t> stragglers;
  for (const auto& [cost, trial] : costs) {
    if (cost > limit) stragglers.insert(trial);
  }
  return stragglers;
}

class SweepCharts {
 public:
  SweepCharts(const sweep::SweepState& sweep, const std::vector<sweep::LeaderboardEntry>& leaderboard,
              const TrialCurves& curves)
      : sweep_(sweep),
        worst_first_(leaderboard.rbegin(), leaderboard.rend()),
        curves_(curves),
        best_(leaderboard.front()),
        stragglers_(find_stragglers(leaderboard, sweep.metric)) {}

  Markup of_curves() const {
    std::vector<double> values;
    double last_epoch = 1;
    for (const auto& [trial, curve] : curves_) {
      if (!curve.empty()) last_epoch = std::max(last_epoch, curve.back().x);
      if (stragglers_.contains(trial)) continue;
      for (const Point& point : curve) values.push_back(point.y);
    }
    if (values.empty()) return {};
    Chart chart({Scale::counting(1, last_epoch), "epoch"}, {Scale::fitting(values), "of each trial"});
    add_rungs(chart, last_epoch);
    for (const sweep::LeaderboardEntry& entry : worst_first_) {
      const auto found = curves_.find(entry.trial);
      if (found == curves_.end() || found->second.empty()) continue;
      const Curve& curve = found->second;
      const std::string style = style_of(entry, chart);
      chart.add_line(thinned(curve, std::min<size_t>(columns_of_all_curves / curves_.size(), 300)), style,
                     tip_of(entry));
      chart.add_dot(curve.back(), style, tip_of(entry));
      if (style == "best")
        chart.add_best(curve.back(), sweep::trial_name(best_.trial), output::higher_is_better(sweep_.metric));
    }
    std::string note = stragglers_note();
    if (curves_.size() < worst_first_.size())
      note += fmt::format(" Of {} trials, these are the best and an even sample of the rest.",
                          grouped(std::ssize(worst_first_)));
    return chart.draw("trial-curves", "Validation " + sweep_.metric, note);
  }

  Markup of_key(size_t key) const {
    std::vector<double> values;
    for (const sweep::LeaderboardEntry& entry : worst_first_) {
      if (std::isfinite(score(entry)) && !stragglers_.contains(entry.trial)) values.push_back(score(entry));
    }
    if (values.empty()) return {};
    const KeyAxis axis = key_axis(sweep_, key);
    const Axis of_values{axis.scale, axis.needs_room ? "" : sweep_.keys[key]};
    const Axis of_metric{Scale::fitting(values), "latest " + sweep_.metric};
    Chart chart = axis.needs_room ? Chart(of_metric, of_values) : Chart(of_values, of_metric);
    // The scale clamps this to its worse edge.
    const double failure = output::higher_is_better(sweep_.metric) ? -HUGE_VAL : HUGE_VAL;
    std::map<std::string, std::vector<Point>, std::greater<>> clouds;
    for (const sweep::LeaderboardEntry& entry : worst_first_) {
      if (!has_failed(entry) && !std::isfinite(score(entry))) continue;
      Point point{axis.by_trial[entry.trial], has_failed(entry) ? failure : score(entry)};
      if (axis.needs_room) std::swap(point.x, point.y);
      const std::string style = style_of(entry, chart);
      if (curves_.contains(entry.trial)) {
        chart.add_dot(point, style, tip_of(entry));
      } else {
        clouds[style].push_back(point);
      }
      if (style == "best") chart.add_best(point, sweep::trial_name(best_.trial), true);
    }
    for (const auto& [style, points] : clouds) chart.add_cloud(points, style);
    return chart.draw(fmt::format("key-{}", key), fmt::format("By {}", sweep_.keys[key]), stragglers_note());
  }

 private:
  double score(const sweep::LeaderboardEntry& entry) const { return metric_of(entry, sweep_.metric); }

  std::string stragglers_note() const {
    if (stragglers_.empty()) return {};
    return fmt::format("The scale leaves out {} far behind the rest.", counted(std::ssize(stragglers_), "trial"));
  }

  /// It also puts the style in the chart's legend.
  std::string style_of(const sweep::LeaderboardEntry& entry, Chart& chart) const {
    const bool is_best = entry.trial == best_.trial && best_.result;
    std::string style(is_best ? "best" : has_failed(entry) ? "failed" : sweep::to_string(entry.status));
    chart.add_key(style, style);
    return style;
  }

  std::string tip_of(const sweep::LeaderboardEntry& entry) const {
    std::string tip = fmt::format("{}, {}", sweep::trial_name(entry.trial), sweep::to_string(entry.status));
    if (entry.result)
      tip += fmt::format(": {} {} after epoch {}", sweep_.metric, figure(score(entry)), entry.result->epoch);
    for (size_t key = 0; key < sweep_.keys.size(); ++key)
      tip += fmt::format("\n{} = {}", sweep_.keys[key], shortened(sweep_.trials[entry.trial].values[key], 60));
    return shortened(tip, 240);
  }

  /// Where trials differ in length, the best trial's rungs are drawn.
  void add_rungs(Chart& chart, double last_epoch) const {
    const int64_t epochs = sweep_.trials[best_.trial].epochs;
    for (const int64_t epoch : sweep::rung_epochs(sweep_, epochs)) {
      if (epoch < epochs && static_cast<double>(epoch) <= last_epoch)
        chart.add_rule(static_cast<double>(epoch), "rung", fmt::format("halving after epoch {}", epoch));
    }
  }

  const sweep::SweepState& sweep_;
  const std::vector<sweep::LeaderboardEntry> worst_first_;  ///< so that the better are drawn on top
  const TrialCurves& curves_;
  const sweep::LeaderboardEntry& best_;
  const std::set<int64_t> stragglers_;
};

}  // namespace

double metric_of(const sweep::LeaderboardEntry& entry, std::string_view metric) {
  return entry.result ? sweep::find_metric(*entry.result, metric).value_or(absent) : absent;
}

Markup sweep_charts(const sweep::SweepState& sweep, const std::vector<sweep::LeaderboardEntry>& leaderboard,
                    const TrialCurves& curves) {
  const SweepCharts charts(sweep, leaderboard, curves);
  Markup figures = charts.of_curves();
  for (size_t key = 0; key < sweep.keys.size(); ++key) figures += charts.of_key(key);
  return figures;
}

}  // namespace hpctrain::report
