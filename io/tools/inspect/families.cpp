#include "io/tools/inspect/families.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace hpctrain::tools {
namespace {

constexpr size_t fewest_in_a_family = 8;
constexpr std::string_view digits = "0123456789";

using Names = std::vector<std::string>;

/// Returns the length of each name's stem if there are several series with the same numbers, as x_1, y_1, x_2 and y_2.
std::map<std::string, size_t> stems_of_paired(const Names& names) {
  std::map<std::string, std::set<std::string>> numbers;
  std::map<std::string, size_t> stems;
  for (const std::string& name : names) {
    const size_t stem = stems[name] = name.find_first_of(digits);
    numbers[name.substr(0, stem)].insert(name.substr(stem));
  }
  const bool are_paired =
      std::ranges::all_of(numbers, [&](const auto& series) { return series.second == numbers.begin()->second; });
  return are_paired && numbers.begin()->second.size() >= fewest_in_a_family ? stems : decltype(stems)();
}

/// Maps the numbered members of one group to the length of the stem that their pattern keeps.
std::map<std::string, size_t> family_among(const Names& siblings, size_t fewest, bool is_complete) {
  Names numbered;
  std::ranges::copy_if(siblings, std::back_inserter(numbered),
                       [](const std::string& name) { return name.find_first_of(digits) != std::string::npos; });
  if (numbered.size() < fewest) return {};
  // Members that were not looked at may begin otherwise.
  std::map<std::string, size_t> stems = is_complete ? stems_of_paired(numbered) : decltype(stems)();
  const auto has_other_stem = [&](const std::string& name) {
    return !name.starts_with(numbered[0].substr(0, stems[name]));
  };
  const bool needs_stems =
      !stems.empty() && (numbered.size() < siblings.size() || std::ranges::any_of(numbered, has_other_stem));
  for (const std::string& name : numbered) stems[name] = needs_stems ? stems[name] : 0;
  return stems;
}

}  // namespace

void find_families(Contents& contents) {
  std::map<std::string, Names> groups;
  bool has_grids = false;
  for (const Member& member : contents.members) {
    // Variables such as u10 and t2m are no samples.
    if (member.dataset && contents.writer == "netCDF") continue;
    const size_t name = member.path.rfind('/') + 1;
    groups[member.path.substr(0, name)].push_back(member.path.substr(name));
    has_grids = has_grids || member.path.ends_with("/grid/t");
  }
  for (const auto& [group, names] : groups) {
    const auto stems = family_among(names, has_grids && group.empty() ? 1 : fewest_in_a_family, contents.complete);
    for (Member& member : contents.members) {
      if (!member.pattern.empty() || !member.path.starts_with(group)) continue;
      const size_t end = std::min(member.path.find('/', group.size()), member.path.size());
      const auto stem = stems.find(member.path.substr(group.size(), end - group.size()));
      if (stem == stems.end()) continue;
      member.pattern = member.path.substr(0, group.size() + stem->second) + "*" + member.path.substr(end);
    }
  }
  std::map<std::string, size_t> counts;
  for (Member& member : contents.members) member.match = member.pattern.empty() ? 0 : counts[member.pattern]++;
}

}  // namespace hpctrain::tools
