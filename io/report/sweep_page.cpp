#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/pages.hpp"
#include "io/report/sections.hpp"
#include "io/report/sweep_charts.hpp"
#include "io/sweep/sweep_folder.hpp"

namespace hpctrain::report {
namespace {

constexpr size_t most_ranked_trials = 500;
constexpr size_t most_listed_failures = 100;
constexpr size_t most_drawn_trials = 200;

State state_of(sweep::TrialStatus status) {
  const State::Tone tone = status == sweep::TrialStatus::finished  ? State::Tone::good
                           : status == sweep::TrialStatus::pending ? State::Tone::open
                           : status == sweep::TrialStatus::pruned  ? State::Tone::quiet
                                                                   : State::Tone::bad;
  return {std::string(sweep::to_string(status)), tone};
}

/// A trial's validations, and its result at a rung if that came later: within an epoch, at train.max_steps.
Curve trial_curve(const Metrics& metrics, const sweep::TrialRecord& record, const std::string& metric) {
  Curve curve;
  const auto add = [&](int64_t epoch, double value) {
    const auto x = static_cast<double>(epoch);
    if (std::isfinite(value) && (curve.empty() || x > curve.back().x)) curve.push_back({x, value});
  };
  for (const LoggedValidation& validation : metrics.validations) add(validation.epoch, validation.metric(metric));
  for (const sweep::RungResult& result : record.results)
    add(result.epoch, sweep::find_metric(result, metric).value_or(absent));
  return curve;
}

class SweepPage {
 public:
  SweepPage(const output::OutputFolder& folder, const sweep::SweepState& sweep)
      : folder_(folder), sweep_(sweep), leaderboard_(sweep::rank_trials(sweep)) {
    // Half of those drawn are the best, and the others are spread evenly over the rest.
    const size_t count = std::min(leaderboard_.size(), most_drawn_trials);
    const size_t top = count / 2;
    for (size_t index = 0; index < count; ++index)
      read_trial(
          leaderboard_[index < top ? index : top + (index - top) * (leaderboard_.size() - top) / (count - top)].trial);
  }

  Markup draw(const std::string& name) const {
    const std::vector<output::Attempt> attempts = output::read_attempts(folder_.attempts());
    Markup sections = section("trials", "Trials", side_by_side(sweep_charts(sweep_, leaderboard_, curves_)));
    sections += section("ranking", "Ranking", ranking());
    sections += section("failures", "Failures", failures());
    sections += time_section(attempts);
    sections += placement_section(read_placement(folder_.placement()), gpus_, attempts);
    sections += restarts_section(attempts);
    sections += settings_section(folder_.resolved_config());
    return page(heading(name, attempts), sections);
  }

 private:
  output::OutputFolder folder_of(int64_t trial) const {
    return output::OutputFolder(sweep::SweepFolder(folder_.dir()).trial(trial));
  }

  void read_trial(int64_t trial) {
    const Metrics metrics = read_metrics(folder_of(trial).metrics(), WithSteps::no);
    curves_[trial] = trial_curve(metrics, sweep_.trials[trial].record, sweep_.metric);
    for (const auto& [uuid, load] : metrics.gpus) gpus_[uuid] += load;
  }

  Heading heading(const std::string& name, const std::vector<output::Attempt>& attempts) const {
    const bool has_ended = !sweep::next_round(sweep_);
    const bool has_best = leaderboard_.front().result.has_value();
    Heading heading{"sweep", name, {"not finished"}};
    if (has_best) {
      const sweep::LeaderboardEntry& best = leaderboard_.front();
      heading.facts.push_back({has_ended ? "Best trial" : "Best trial so far", sweep::trial_name(best.trial),
                               shortened(join(sweep_.trials[best.trial].values, ", "), 80)});
      heading.facts.push_back({"Its validation " + sweep_.metric, padded_figure(metric_of(best, sweep_.metric)),
                               fmt::format("after epoch {}", best.result->epoch)});
    }
    std::map<sweep::TrialStatus, int64_t> counts;
    for (const sweep::LeaderboardEntry& entry : leaderboard_) ++counts[entry.status];
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [status, count] : counts)
      parts.push_back(fmt::format("{} {}", grouped(count), sweep::to_string(status)));
    heading.facts.push_back({"Trials", grouped(std::ssize(leaderboard_)), join(parts, ", ")});
    describe_attempts(attempts, heading);
    if (has_ended) {
      heading.state = has_best ? State{"finished", State::Tone::good} : State{"failed", State::Tone::bad};
      heading.remark = has_best ? "" : "Every trial failed.";
    }
    return heading;
  }

  Markup link_to(int64_t trial) const {
    const std::filesystem::path report = folder_of(trial).report();
    const std::string name = sweep::trial_name(trial);
    std::error_code unreadable;
    if (!std::filesystem::exists(report, unreadable)) return name;
    return html(R"(<a href="{}/{}">{}</a>)", name, report.filename().string(), name);
  }

  /// The swept keys come last in a table, since a narrow screen shows only its start.
  Table table_with_keys(std::vector<Column> columns) const {
    for (const std::string& key : sweep_.keys) columns.push_back({key});
    return Table(columns);
  }

  std::vector<Markup> with_values(std::vector<Markup> cells, int64_t trial) const {
    for (const std::string& value : sweep_.trials[trial].values) cells.emplace_back(shortened(value, 200));
    return cells;
  }

  /// The metric that ranks the sweep comes first.
  std::vector<std::string> metrics_reported() const {
    std::vector<std::string> names{sweep_.metric};
    if (!leaderboard_.front().result) return names;
    for (const sweep::Metric& metric : leaderboard_.front().result->metrics) {
      if (metric.name != sweep_.metric) names.push_back(metric.name);
    }
    return names;
  }

  Markup ranking() const {
    const std::vector<std::string> metrics = metrics_reported();
    std::vector<Column> columns{{"Place", Column::Holds::numbers}, {"Trial"}};
    for (const std::string& metric : metrics) columns.push_back({metric, Column::Holds::numbers});
    columns.insert(columns.end(), {{"Epochs", Column::Holds::numbers}, {"Status"}});
    Table table = table_with_keys(columns);
    for (size_t index = 0; index < std::min(leaderboard_.size(), most_ranked_trials); ++index) {
      const sweep::LeaderboardEntry& entry = leaderboard_[index];
      std::vector<Markup> cells{entry.result ? Markup(index + 1) : dash, link_to(entry.trial)};
      for (const std::string& metric : metrics) {
        const std::string value = padded_figure(metric_of(entry, metric));
        cells.push_back(metric == sweep_.metric ? html("<b>{}</b>", value) : value);
      }
      cells.push_back(entry.result ? Markup(entry.result->epoch) : dash);
      cells.push_back(badge(state_of(entry.status)));
      table.add_row(with_values(cells, entry.trial));
    }
    return table.draw() += left_out(leaderboard_.size(), most_ranked_trials);
  }

  Markup failures() const {
    Table table = table_with_keys({{"Trial"}, {"Status"}, {"Reason", Column::Holds::prose}});
    size_t count = 0;
    for (const auto& [trial, status, result] : leaderboard_) {
      const sweep::TrialRecord& record = sweep_.trials[trial].record;
      if (record.fault == sweep::TrialFault::none || ++count > most_listed_failures) continue;
      table.add_row(with_values({link_to(trial), badge(state_of(status)), shortened(record.problem, 1000)}, trial));
    }
    return table.draw() += left_out(count, most_listed_failures);
  }

  static Markup left_out(size_t count, size_t shown) {
    if (count <= shown) return {};
    return note(fmt::format("These are the first {} of {}. All are in sweep.csv.", shown,
                            grouped(static_cast<int64_t>(count))));
  }

  const output::OutputFolder& folder_;
  const sweep::SweepState& sweep_;
  std::vector<sweep::LeaderboardEntry> leaderboard_;
  TrialCurves curves_;
  GpuLoads gpus_;
};

}  // namespace

Markup sweep_page(const output::OutputFolder& folder, const std::string& name, const sweep::SweepState& sweep) {
  return SweepPage(folder, sweep).draw(name);
}

}  // namespace hpctrain::report
