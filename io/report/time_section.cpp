#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "io/report/drawing/chart.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/sections.hpp"

namespace hpctrain::report {
namespace {

constexpr size_t most_bars = 32;
constexpr size_t most_rank_counts = 3;
constexpr size_t busiest_shown = 3;

struct Activity {
  double output::RankTime::*seconds;
  std::string_view style, name;
};

constexpr std::array<Activity, 5> activities{
    {{&output::RankTime::data, "data", "waiting for data"},
     {&output::RankTime::compute, "compute", "computing"},
     {&output::RankTime::communication, "communication", "communicating and updating"},
     {&output::RankTime::validation, "validating", "validating"},
     {&output::RankTime::saving, "saving", "saving"}}};

void add_time(output::RankTime& sum, const output::RankTime& more, double weight = 1) {
  for (const Activity& activity : activities)
    sum.*activity.seconds += weight * std::clamp(more.*activity.seconds, 0.0, 1e10);
}

double total_of(const output::RankTime& time) {
  double total = 0;
  for (const Activity& activity : activities) total += time.*activity.seconds;
  return total;
}

/// The attempts that had one number of ranks, added up.
struct RankSums {
  std::vector<output::RankTime> ranks;  ///< the host is empty for a rank that has changed hosts
  int64_t attempts = 0;
  double longest = 0;

  void add(const output::Attempt& attempt) {
    ranks.resize(attempt.ranks.size());
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      const std::string& host = attempt.ranks[rank].host;
      ranks[rank].host = attempts == 0 || ranks[rank].host == host ? host : "";
      add_time(ranks[rank], attempt.ranks[rank]);
      longest = std::max(longest, total_of(ranks[rank]));
    }
    ++attempts;
  }

  output::RankTime mean(size_t first, size_t end) const {
    output::RankTime sum{ranks[first].host};
    for (size_t rank = first; rank < end; ++rank) {
      add_time(sum, ranks[rank], 1.0 / static_cast<double>(end - first));
      if (ranks[rank].host != sum.host) sum.host.clear();
    }
    return sum;
  }

  Markup bar(size_t first, size_t end) const {
    const output::RankTime time = mean(first, end);
    Markup parts;
    double start = 0;
    for (const auto& [member, style, name] : activities) {
      if (time.*member == 0) continue;
      parts.add(R"(<rect class="{}" x="{}" width="{}" height="100%"><title>{}: {}, {}</title></rect>)", style,
                extent(start / longest), extent(time.*member / longest), name, duration(time.*member),
                percent(time.*member / total_of(time), 1));
      start += time.*member;
    }
    const std::string who =
        end - first == 1 ? fmt::format("rank {}", first) : fmt::format("ranks {}{}{}", first, dash, end - 1);
    return html("<span>{} <small>{}</small></span><svg>{}</svg><span class=\"n\">{}</span>\n", who, time.host, parts,
                duration(total_of(time)));
  }
};

/// Means would hide the few ranks that hold up all the rest.
Markup busiest_bars(const RankSums& sums) {
  std::multimap<double, size_t> by_work;
  for (size_t rank = 0; rank < sums.ranks.size(); ++rank)
    by_work.emplace(-(sums.ranks[rank].data + sums.ranks[rank].compute), rank);
  Markup bars = note("The bars above are means. These ranks took longest over their data and computing:");
  auto entry = by_work.begin();
  for (size_t shown = 0; shown < busiest_shown; ++shown, ++entry) bars += sums.bar(entry->second, entry->second + 1);
  return bars;
}

Markup time_figure(const RankSums& sums, size_t all_attempts) {
  const size_t count = sums.ranks.size();
  size_t per_bar = 1;
  while (count > per_bar * (per_bar == 1 ? most_bars : most_bars / 2)) per_bar *= 2;
  Markup bars;
  for (size_t first = 0; first < count; first += per_bar) bars += sums.bar(first, std::min(first + per_bar, count));
  if (per_bar > 1) bars += busiest_bars(sums);

  const output::RankTime mean = sums.mean(0, count);
  Markup legend;
  for (const auto& [member, style, name] : activities)
    legend += legend_key(style, fmt::format("{} {}", name, percent(mean.*member / total_of(mean), 0)));
  return html(R"(<figure><figcaption><b>{} <small>{}</small></b><span class="legend">{}</span></figcaption>
<div class="bars">
{}</div></figure>
)",
              amount(std::ssize(sums.ranks), "rank"), all_attempts > 1 ? "in " + amount(sums.attempts, "attempt") : "",
              legend, bars);
}

}  // namespace

Markup time_section(const std::vector<output::Attempt>& attempts) {
  std::map<size_t, RankSums> by_count;
  for (const output::Attempt& attempt : attempts) by_count[attempt.ranks.size()].add(attempt);
  std::multimap<double, const RankSums*> by_time;
  for (const auto& [count, sums] : by_count) {
    if (sums.longest > 0) by_time.emplace(-sums.longest, &sums);
  }
  Markup figures;
  size_t shown = 0;
  for (const auto& [time, sums] : by_time) {
    if (shown++ < most_rank_counts) figures += time_figure(*sums, attempts.size());
  }
  if (shown > most_rank_counts) figures += note("Shorter attempts with other numbers of ranks are left out.");
  return section("time", "Where the time went", figures);
}

}  // namespace hpctrain::report
