#include "runtime/telemetry/profile_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

namespace hpctrain::telemetry {
namespace {

constexpr size_t word_columns = 4;
using Cells = std::array<std::string, word_columns + 4>;

std::string giga_rate(double amount, cluster::Seconds time) {
  return amount > 0 && time.count() > 0 ? fmt::format("{:.2f}", amount / time.count() / 1e9) : "-";
}

Cells cells_of(const ProfileRow& row, cluster::Seconds whole) {
  const auto& [time, cost] = row.spent;
  return {row.name.phase,
          row.name.layer,
          row.name.kind,
          row.shape,
          fmt::format("{:.3f}", 1e3 * time.count()),
          fmt::format("{:.1f}%", whole.count() > 0 ? 100 * (time / whole) : 0),
          giga_rate(cost.flops, time),
          giga_rate(cost.bytes, time)};
}

// Words go to the left and numbers to the right. A column without a heading is left out.
std::string lay_out(const Cells& headings, const std::vector<ProfileRow>& rows, cluster::Seconds whole) {
  std::vector<Cells> lines{headings};
  for (const ProfileRow& row : rows) lines.push_back(cells_of(row, whole));
  std::vector<std::string> texts(lines.size());
  for (size_t column = 0; column < headings.size(); ++column) {
    if (headings[column].empty()) continue;
    size_t width = 0;
    for (const Cells& line : lines) width = std::max(width, line[column].size());
    for (size_t line = 0; line < lines.size(); ++line) {
      const std::string cell = lines[line][column].empty() ? "-" : lines[line][column];
      texts[line] +=
          column < word_columns ? fmt::format("{:<{}}  ", cell, width) : fmt::format("  {:>{}}", cell, width);
    }
  }
  std::string table;
  for (const std::string& text : texts) table += text + '\n';
  return table;
}

std::vector<ProfileRow> totals_by_kind(const std::vector<ProfileRow>& rows) {
  std::map<std::pair<std::string, std::string>, TimeAndWork> kinds;
  for (const ProfileRow& row : rows) kinds[{row.name.phase, row.name.kind}] += row.spent;
  std::vector<ProfileRow> totals;
  totals.reserve(kinds.size());
  for (const auto& [name, spent] : kinds) totals.push_back({{name.first, "", name.second}, "", spent});
  std::stable_sort(totals.begin(), totals.end(),
                   [](const ProfileRow& a, const ProfileRow& b) { return a.spent.time > b.spent.time; });
  return totals;
}

}  // namespace

TimeAndWork& TimeAndWork::operator+=(const TimeAndWork& more) {
  time += more.time;
  cost += more.cost;
  return *this;
}

std::string tabulate(const std::vector<ProfileRow>& rows) {
  TimeAndWork whole;
  for (const ProfileRow& row : rows) whole += row.spent;
  std::vector<ProfileRow> steps = rows;
  std::erase_if(steps, [](const ProfileRow& row) { return row.name.phase.empty(); });
  std::vector<ProfileRow> totals = totals_by_kind(rows);
  totals.push_back({{"", "", "total"}, "", whole});
  return lay_out({"phase", "layer", "kind", "output", "ms", "share", "GFLOP/s", "GB/s"}, steps, whole.time) + '\n' +
         lay_out({"phase", "", "kind", "", "ms", "share", "GFLOP/s", "GB/s"}, totals, whole.time);
}

}  // namespace hpctrain::telemetry
