#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.hpp"
#include "core/log.hpp"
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

/// Series that all begin at one time are runs of a simulation or members of an ensemble, and not parts of one history.
/// Without dates, two that begin together are enough to tell.
bool is_one_history(const Series& series) {
  const std::vector<Chain>& chains = series.chains();
  std::set<int64_t> starts;
  for (const Chain& chain : chains) {
    const std::optional<int64_t> start = series.time_at(chain, 0);
    if (chain.series > 1 || (!start && chains.size() > 1)) return false;
    starts.insert(start.value_or(0));
  }
  const auto has_length_of_first = [&](const Chain& chain) { return chain.steps() == chains.front().steps(); };
  return starts.size() == chains.size() ||
         (series.is_dated() && (starts.size() > 1 || !std::ranges::all_of(chains, has_length_of_first)));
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

/// The files may be in any order, and may overlap. Without a coordinate there is one chain, whose steps serve as times.
Division divide_in_time(const Series& series, int64_t held) {
  const auto for_each_window = [&](auto visit) {
    int64_t row = 0;
    for (const WindowRun& run : series.runs()) {
      const auto time = [&](int64_t step) { return series.time_at(series.chains()[run.chain], step).value_or(step); };
      for (int64_t index = 0; index < run.rows(); ++index) {
        const int64_t anchor = run.first_anchor + index % run.anchors;
        visit(row++, time(anchor - series.window().before), time(anchor + series.window().after));
      }
    }
  };
  std::vector<int64_t> starts;
  for_each_window([&](int64_t /*row*/, int64_t first, int64_t /*last*/) { starts.push_back(first); });
  const auto cut = starts.end() - held;
  std::ranges::nth_element(starts, cut);
  Division division;
  for_each_window([&](int64_t row, int64_t first, int64_t last) {
    if (first >= *cut || last < *cut) append_rows(first >= *cut ? division.held : division.trained, row, 1);
  });
  return division;
}

}  // namespace

RowSelection split_series(const Series& series, double fraction, std::optional<ValidationSplit> where,
                          bool selects_held) {
  int64_t rows = 0;
  for (const WindowRun& run : series.runs()) rows += run.rows();
  if (!is_one_history(series) && !(where == ValidationSplit::tail && series.is_dated())) {
    if (!where && series.is_dated() && selects_held) {
      log::warning(
          "data.validation_fraction holds out whole series, whose dates are also trained on",
          "That suits independent runs, so set data.validation_split = spread for those. For the members of an "
          "ensemble, set it to tail, and the latest times of all are held out.");
    }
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
  const Division division = divide_in_time(series, held);
  if (division.trained.empty()) throw leaves_none(fraction, counted(rows, "sample"), false);
  return {rows, division.trained, division.held, selects_held, ValidationSplit::tail};
}

}  // namespace hpctrain::data
