#include "io/sweep/sweep_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/columns.hpp"
#include "core/text.hpp"
#include "io/sweep/leaderboard.hpp"

namespace hpctrain::sweep {
namespace {

using TableRow = std::vector<std::string>;

/// The metric that ranks the sweep comes first.
std::vector<std::string> reported_metrics(const SweepState& sweep, const std::vector<LeaderboardEntry>& leaderboard) {
  std::vector<std::string> names{sweep.metric};
  for (const LeaderboardEntry& entry : leaderboard) {
    if (!entry.result) continue;
    for (const Metric& metric : entry.result->metrics) {
      if (std::ranges::count(names, metric.name) == 0) names.push_back(metric.name);
    }
  }
  return names;
}

std::vector<TableRow> table_rows(const SweepState& sweep, std::string (*print)(double)) {
  const std::vector<LeaderboardEntry> leaderboard = rank_trials(sweep);
  const std::vector<std::string> metrics = reported_metrics(sweep, leaderboard);
  std::vector<TableRow> rows{{"rank", "trial", "status", "epochs"}};
  rows[0].insert(rows[0].end(), metrics.begin(), metrics.end());
  rows[0].insert(rows[0].end(), sweep.keys.begin(), sweep.keys.end());
  for (const auto& [trial, status, result] : leaderboard) {
    TableRow row{std::to_string(rows.size()), std::to_string(trial), std::string(to_string(status)),
                 result ? std::to_string(result->epoch) : ""};
    for (const std::string& name : metrics) {
      const std::optional<double> value = result ? find_metric(*result, name) : std::nullopt;
      row.push_back(value ? print(*value) : "");
    }
    row.insert(row.end(), sweep.trials[trial].values.begin(), sweep.trials[trial].values.end());
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string csv_field(std::string text) {
  // Spreadsheets run such text as a formula even if it is in quotes.
  if (text.find_first_of("=+-@\t\r") == 0 && !parse_finite(text)) text.insert(0, "'");
  // Some spreadsheets take a semicolon or a tab for the separator.
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

std::string sweep_csv(const SweepState& sweep) {
  std::string text;
  for (TableRow& row : table_rows(sweep, [](double value) { return fmt::format("{}", value); })) {
    std::ranges::transform(row, row.begin(), csv_field);
    text += join(row, ",") + '\n';
  }
  return text;
}

std::string sweep_table(const SweepState& sweep, size_t most_trials) {
  std::vector<TableRow> rows = table_rows(sweep, [](double value) { return fmt::format("{:.4g}", value); });
  const size_t shown = std::min(sweep.trials.size(), most_trials);
  rows.resize(1 + shown);
  for (TableRow& row : rows) std::ranges::replace(row, "", "-");
  const size_t left_out = sweep.trials.size() - shown;
  return in_columns(rows) + (left_out > 0 ? fmt::format("\n  and {} more", left_out) : "");
}

std::string describe_values(const std::vector<std::string>& keys, const std::vector<std::string>& values) {
  std::vector<std::string> settings(keys.size());
  for (size_t key = 0; key < keys.size(); ++key) settings[key] = keys[key] + " = " + values[key];
  return join(settings, ", ");
}

}  // namespace hpctrain::sweep
