#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/sections.hpp"

namespace hpctrain::report {
namespace {

constexpr size_t most_placed_ranks = 256;

GpuLoad load_of(const PlacedRank& rank, const GpuLoads& gpus) {
  const auto found = gpus.find(rank.gpu_uuid);
  return found == gpus.end() ? GpuLoad{} : found->second;
}

double mean_utilisation(const GpuLoad& load) { return load.utilisation / static_cast<double>(load.readings); }

std::vector<Markup> load_cells(const GpuLoad& load) {
  if (load.readings == 0) return {dash, dash};
  const auto bytes = [](double count) { return format_bytes(static_cast<uint64_t>(count)); };
  return {meter(mean_utilisation(load), percent(mean_utilisation(load), 0)),
          meter(load.memory > 0 ? load.most_used / load.memory : 0,
                fmt::format("{} of {}", bytes(load.most_used), bytes(load.memory)))};
}

/// Returns as many ranks as there is room for, ascending. Idle GPUs are what a reader looks for, so those are kept
/// first.
std::vector<size_t> ranks_to_list(const std::vector<PlacedRank>& ranks, const GpuLoads& gpus) {
  std::vector<std::pair<double, size_t>> by_use;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const GpuLoad load = load_of(ranks[rank], gpus);
    by_use.emplace_back(load.readings > 0 ? mean_utilisation(load) : 1, rank);
  }
  std::ranges::sort(by_use);
  std::vector<size_t> listed(std::min(ranks.size(), most_placed_ranks));
  for (size_t index = 0; index < listed.size(); ++index) listed[index] = by_use[index].second;
  std::ranges::sort(listed);
  return listed;
}

std::string what_is_left_out(const std::vector<PlacedRank>& ranks, const GpuLoads& gpus) {
  if (ranks.size() <= most_placed_ranks) return "";
  GpuLoad all;
  for (const PlacedRank& rank : ranks) all += load_of(rank, gpus);
  const std::string count = amount(std::ssize(ranks), "rank");
  if (all.readings == 0)
    return fmt::format("These are the first {} of {}. All are in placement.json.", most_placed_ranks, count);
  return fmt::format("These are the {} least utilised of {}, whose mean is {}. All are in placement.json.",
                     most_placed_ranks, count, percent(mean_utilisation(all), 0));
}

}  // namespace

Markup placement_section(const std::vector<PlacedRank>& ranks, const GpuLoads& gpus,
                         const std::vector<output::Attempt>& attempts) {
  std::vector<Column> columns{{"Rank", Column::Holds::numbers}, {"Host"}, {"CPUs"}, {"Device"}};
  if (std::ranges::any_of(ranks, [](const PlacedRank& rank) { return !rank.gpu_uuid.empty(); }))
    columns.insert(columns.end(), {{"Mean utilisation"}, {"Peak memory"}, {"UUID"}});
  const bool has_names = !attempts.empty() && attempts.back().ranks.size() == ranks.size();
  Table table(columns);
  for (const size_t number : ranks_to_list(ranks, gpus)) {
    const PlacedRank& rank = ranks[number];
    const bool is_named = has_names && attempts.back().ranks[number].host == rank.host;
    const std::vector<Markup> load = load_cells(load_of(rank, gpus));
    table.add_row({number, rank.host, shortened(format_ranges(rank.cpus), 40),
                   is_named ? attempts.back().ranks[number].device : rank.device, load[0], load[1],
                   html("<small>{}</small>", rank.gpu_uuid)});
  }
  return section("placement", "Placement", table.draw() += note(what_is_left_out(ranks, gpus)));
}

}  // namespace hpctrain::report
