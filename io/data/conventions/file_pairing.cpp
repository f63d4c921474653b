#include "io/data/conventions/file_pairing.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string_view>

#include "core/text.hpp"
#include "io/data/index/file_patterns.hpp"

namespace hpctrain::data {
namespace {

bool is_numeral(char letter) { return letter >= '0' && letter <= '9'; }

std::string without_extensions(std::filesystem::path path) {
  const std::set<std::string> known{".gz", ".npy", ".idx", ".h5", ".hdf5", ".hdf", ".nc", ".nc4", ".mat"};
  while (known.contains(lower_case(path.extension().string()))) path.replace_extension();
  return std::filesystem::absolute(path).lexically_normal();
}

/// Removes what all the names start with, but for digits, which belong to a number that may go on.
void drop_common_start(std::vector<std::string>& names) {
  std::string_view start = names.front();
  for (const std::string& name : names) start = {start.begin(), std::ranges::mismatch(start, name).in1};
  while (!start.empty() && is_numeral(start.back())) start.remove_suffix(1);
  const size_t length = start.size();
  for (std::string& name : names) name.erase(0, length);
}

/// Splits a name into runs of letters, and numbers without their leading zeros.
std::vector<std::string> tokens_of(std::string_view name) {
  std::vector<std::string> tokens;
  const auto is_separator = [](char letter) { return std::string_view("/._- ").find(letter) != std::string::npos; };
  for (size_t at = 0; at < name.size(); ++at) {
    if (is_separator(name[at])) continue;
    if (at == 0 || is_separator(name[at - 1]) || is_numeral(name[at - 1]) != is_numeral(name[at]))
      tokens.emplace_back();
    if (tokens.back() == "0") tokens.back().clear();
    tokens.back() += name[at];
  }
  return tokens;
}

std::vector<std::string> distinguishing_parts(const std::vector<std::string>& files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const std::string& file : files) names.push_back(without_extensions(file));
  for (int end = 0; end < 2; ++end) {
    drop_common_start(names);
    for (std::string& name : names) std::ranges::reverse(name);
  }
  std::map<std::string, size_t> holders;
  for (const std::string& name : names) {
    const std::vector<std::string> tokens = tokens_of(name);
    for (const std::string& token : std::set(tokens.begin(), tokens.end())) ++holders[token];
  }
  for (std::string& name : names) {
    std::vector<std::string> tokens = tokens_of(name);
    std::erase_if(tokens,
                  [&](const std::string& token) { return !is_numeral(token[0]) && holders[token] == names.size(); });
    name = join(tokens, " ");
  }
  return names;
}

constexpr size_t year_digits = 4;

/// Whether `part` equals `other` or is a date that begins it, as "2000" begins "20000101".
bool stands_for(const std::string& part, const std::string& other) {
  return part.size() < year_digits ? part == other : other.starts_with(part);
}

bool any_stands_for(const std::vector<std::string>& parts, const std::vector<std::string>& others) {
  const std::set sorted(others.begin(), others.end());
  return std::ranges::any_of(parts, [&](const std::string& part) {
    const auto next = sorted.lower_bound(part);
    return next != sorted.end() && stands_for(part, *next);
  });
}

}  // namespace

std::optional<std::vector<std::string>> paired_by_name(const std::vector<std::string>& inputs,
                                                       const std::vector<std::string>& targets) {
  if (inputs.size() == 1) return targets;
  const std::vector<std::string> ours = distinguishing_parts(inputs);
  const std::vector<std::string> theirs = distinguishing_parts(targets);
  if (ours == theirs) return targets;
  std::map<std::string, std::string> unpaired;
  for (size_t number = 0; number < targets.size(); ++number) unpaired.emplace(theirs[number], targets[number]);
  std::vector<std::string> paired;
  for (const std::string& part : ours) {
    const auto partner = unpaired.extract(part);
    if (!partner) return std::nullopt;
    paired.push_back(partner.mapped());
  }
  return paired;
}

bool names_contradict(const std::vector<std::string>& inputs, const std::vector<std::string>& targets) {
  const std::vector<std::string> ours = distinguishing_parts(inputs);
  const std::vector<std::string> theirs = distinguishing_parts(targets);
  if (std::ranges::equal(ours, theirs, [](const std::string& one, const std::string& other) {
        return stands_for(one, other) || stands_for(other, one);
      })) {
    return false;
  }
  const auto is_number = [](const std::string& part) {
    return part.find_first_not_of("0123456789 ") == std::string::npos;
  };
  const auto are_counts = [](const std::vector<std::string>& parts) { return parts.front().size() < year_digits; };
  const bool numbered_alike = std::ranges::all_of(ours, is_number) && std::ranges::all_of(theirs, is_number) &&
                              are_counts(ours) == are_counts(theirs);
  return numbered_alike || any_stands_for(ours, theirs) || any_stands_for(theirs, ours);
}

std::optional<size_t> first_mispaired(const std::vector<std::string>& inputs, const std::vector<std::string>& targets) {
  const std::vector<std::string> ours = distinguishing_parts(inputs);
  const std::vector<std::string> theirs = distinguishing_parts(targets);
  if (inputs.size() == 1 || ours == theirs) return std::nullopt;
  bool pairs_some = paired_by_name(inputs, targets).has_value();
  for (size_t place = 0; place < ours.size(); ++place)
    pairs_some |= !ours[place].empty() && ours[place] == theirs[place];
  return pairs_some ? std::optional<size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin()) : std::nullopt;
}

std::vector<std::string>::const_iterator first_in_shell_order(const std::vector<std::string>& files) {
  return std::ranges::adjacent_find(
      files, [](const std::string& one, const std::string& next) { return one < next && naturally_before(next, one); });
}

}  // namespace hpctrain::data
