#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/data/selections/series.hpp"

namespace hpctrain::data {
namespace {

using config::ValidationSplit;

struct Division {
  IndexRanges trained, held;
};

void append_rows(IndexRanges& ranges, int64_t first, int64_t count) {
  if (ranges.empty() || ranges.back().end != first) ranges.push_back({first, first});
  ranges.back().end += count;
}

/// Series that begin at one time are runs of a simulation, and not parts of one history.
bool is_one_history(const Series& series) {
  const std::vector<Chain>& chains = series.chains();
  std::set<int64_t> starts;
  return std::ranges::all_of(chains, [&](const Chain& chain) {
    const std::optional<int64_t> start = series.time_at(chain, 0);
    return chain.series == 1 && (chains.size() == 1 || (start && starts.insert(*start).second));
  });
}

Error leaves_none(double fraction, const std::string& all, bool for_validation) {
  return {ExitCode::bad_config,
          fmt::format("data.validation_fraction = {} of {} leaves none for {}", fraction, all,
                      for_validation ? "validation" : "training"),
          "Held-out samples share no series or time step with the others. Choose a fraction that leaves samples for "
          "both, or name other files in data.validation."};
}

Division divide_by_series(const Series& series, double fraction, ValidationSplit where) {
  std::vector<int64_t> firsts{0};
  for (const Chain& chain : series.chains())
    firsts.push_back(firsts.back() + (chain.steps() > series.window().span() ? chain.series : 0));
  const int64_t count = firsts.back();
  const int64_t held = std::llround(fraction * static_cast<double>(count));
  if (held == 0 || held == count) throw leaves_none(fraction, fmt::format("{} series", count), held == 0);
  const RowSelection chosen(count, held, true, where);
  Division division;
  int64_t row = 0;
  for (const WindowRun& run : series.runs()) {
    for (int64_t one = run.first_series; one < run.first_series + run.series; ++one, row += run.anchors)
      append_rows(chosen.contains(firsts[run.chain] + one) ? division.held : division.trained, row, run.anchors);
  }
  return division;
}

Division divide_in_time(const Series& series, int64_t rows, int64_t held) {
  // The times that a window or several cover. Without a coordinate there is one chain, whose steps serve.
  struct Period {
    int64_t first = INT64_MAX, last = INT64_MIN;
  };
  const auto for_each_window = [&](auto visit) {
    int64_t row = 0;
    for (const WindowRun& run : series.runs()) {
      const auto time = [&](int64_t step) { return series.time_at(series.chains()[run.chain], step).value_or(step); };
      for (int64_t anchor = run.first_anchor; anchor < run.first_anchor + run.anchors; ++anchor)
        visit(row++, run.chain, Period{time(anchor - series.window().before), time(anchor + series.window().after)});
    }
  };
  std::map<size_t, Period> held_periods;
  for_each_window([&](int64_t row, size_t chain, Period period) {
    if (row < rows - held) return;
    Period& whole = held_periods[chain];
    whole = {std::min(whole.first, period.first), std::max(whole.last, period.last)};
  });
  Division division{{}, {{rows - held, rows}}};
  for_each_window([&](int64_t row, size_t /*chain*/, Period period) {
    const auto meets = [&](const auto& other) {
      return period.first <= other.second.last && other.second.first <= period.last;
    };
    if (row < rows - held && std::ranges::none_of(held_periods, meets)) append_rows(division.trained, row, 1);
  });
  return division;
}

}  // namespace

RowSelection split_series(const Series& series, double fraction, std::optional<ValidationSplit> where,
                          bool selects_held) {
  int64_t rows = 0;
  for (const WindowRun& run : series.runs()) rows += run.rows();
  if (!is_one_history(series)) {
    const Division division = divide_by_series(series, fraction, where.value_or(ValidationSplit::spread));
    return {rows, division.trained, division.held, selects_held, where.value_or(ValidationSplit::spread)};
  }
  const int64_t held = std::llround(fraction * static_cast<double>(rows));
  if (held == 0 || held == rows) throw leaves_none(fraction, counted(rows, "sample"), held == 0);
  if (where == ValidationSplit::spread) {
    if (series.window().span() == 0) return {rows, held, selects_held};
    throw Error(ExitCode::bad_config,
                "data.validation_split = spread would hold out windows that share their time steps with training ones",
                "Take it out, and the tail of the series is held out.");
  }
  const Division division = divide_in_time(series, rows, held);
  if (division.trained.empty()) throw leaves_none(fraction, counted(rows, "sample"), false);
  return {rows, division.trained, division.held, selects_held, ValidationSplit::tail};
}

}  // namespace hpctrain::data
