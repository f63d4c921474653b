#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/data/axes.hpp"
#include "io/tools/inspect/proposal.hpp"

namespace hpctrain::tools {
namespace {

using Matches = std::vector<const Member*>;

std::map<std::string, Matches> matches_by_pattern(const FileSet& set) {
  std::map<std::string, Matches> found;
  for (const Member& member : set.contents.members) {
    if (!member.pattern.empty()) found[member.pattern].push_back(&member);
  }
  return found;
}

/// Returns the first match of each pattern that holds numbers.
std::vector<const SetDataset*> first_matches(const FileSet& set) {
  std::vector<const SetDataset*> found;
  std::set<std::string> seen;
  for (const SetDataset& dataset : set.datasets) {
    const bool is_data = !dataset.pattern.empty() && dataset.statistics && !names_coordinate(dataset.path);
    if (is_data && seen.insert(dataset.pattern).second) found.push_back(&dataset);
  }
  return found;
}

bool are_labels(const std::set<double>& values, const std::string& name) {
  const bool are_whole =
      std::ranges::all_of(values, [](double value) { return value >= 0 && value == std::floor(value); });
  return are_whole && (names_classes(name) || (target_likeness(name) > 0 && *values.rbegin() < 32));
}

/// Returns a pattern for just those matches that have the attribute, as STEAD's events end in _EV and its noise in _NO.
std::optional<std::string> pattern_having(const std::string& attribute, const Matches& matches) {
  std::set<std::string> with, without;
  for (const Member* member : matches) {
    const std::string ending = member->path.substr(std::min(member->path.rfind('_'), member->path.size()));
    (member->numbers.contains(attribute) ? with : without).insert(ending);
  }
  const std::string& pattern = matches.front()->pattern;
  if (without.empty()) return pattern;
  if (!pattern.ends_with('*') || with.size() != 1 || with.begin()->empty() || without.contains(*with.begin()))
    return std::nullopt;
  return pattern + *with.begin();
}

/// Takes the target from the attributes of the matches, if any differs between them.
bool choose_attribute(const Matches& matches, Proposal& proposal) {
  std::map<std::string, std::set<double>> values;
  for (const Member* member : matches) {
    for (const auto& [name, value] : member->numbers) values[name].insert(value);
  }
  std::vector<std::string> names;
  for (const auto& [name, seen] : values) {
    if (seen.size() > 1 && target_likeness(name) >= 0 && pattern_having(name, matches)) names.push_back(name);
  }
  if (names.empty()) return false;
  const std::string best = *std::ranges::max_element(
      names, {}, [](const std::string& name) { return std::pair(target_likeness(name), name.ends_with("magnitude")); });
  std::erase(names, best);
  if (!names.empty()) proposal.comments.push_back("Or another attribute: " + config::excerpt(join(names, ", ")));
  const std::string pattern = pattern_having(best, matches).value();
  if (pattern != matches.front()->pattern) {
    proposal.comments.push_back("The other matches have no " + best + ".");
    proposal.inputs[0].replace(0, matches.front()->pattern.size(), pattern);
  }
  proposal.targets = {pattern + "@" + best};
  proposal.has_labels = are_labels(values[best], best);
  return true;
}

/// Where samples differ in size, this is a size that those seen all have.
std::vector<int64_t> common_patch(const Matches& matches, size_t spatial_rank) {
  std::vector<int64_t> least = matches.front()->dataset->shape;
  bool differ = false;
  for (const Member* member : matches) {
    if (!member->dataset || member->dataset->shape.size() != least.size()) return {};
    differ = differ || member->dataset->shape != matches.front()->dataset->shape;
    for (size_t axis = 0; axis < least.size(); ++axis)
      least[axis] = std::min({least[axis], member->dataset->shape[axis], int64_t{spatial_rank == 3 ? 64 : 256}});
  }
  return differ && least.size() == spatial_rank ? least : std::vector<int64_t>();
}

void take_dataset_as_target(const SetDataset& target, const SetDataset& input, const Matches& matches,
                            Proposal& proposal) {
  add_selection(target, target.pattern, proposal.targets, proposal);
  const std::vector<int64_t>&ours = target.facts.shape, &theirs = input.facts.shape;
  proposal.is_per_position =
      data::product(ours) > 1 && std::search(theirs.begin(), theirs.end(), ours.begin(), ours.end()) != theirs.end();
  // Otherwise the first axis of both would be taken for rows.
  if (proposal.is_per_position && ours.size() <= 3 && theirs.size() <= ours.size() + 1) {
    const std::string grid = data::spatial_letters(ours.size());
    const bool channels_lead = std::ranges::equal(ours, std::span(theirs).last(ours.size()));
    proposal.input_axes = {ours == theirs ? grid : channels_lead ? "C" + grid : grid + "C"};
    proposal.target_axes = {grid};
    proposal.patch = common_patch(matches, ours.size());
  }
  const bool is_integer = target.arrays.front().type.kind != data::NumberKind::floating;
  proposal.has_labels = !target.statistics->classes.empty() && (names_classes(target.pattern) || is_integer) &&
                        (proposal.is_per_position || data::product(ours) == 1);
}

/// PDEBench keeps a group for each trajectory, whose `data` is T x space x C.
bool take_as_trajectories(const SetDataset& input, const FileSet& set, Proposal& proposal) {
  const SetDataset* times = set.find(input.path.substr(0, input.path.rfind('/') + 1) + "grid/t");
  const size_t rank = input.facts.shape.size();
  if (times == nullptr || rank < 3 || rank > 5) return false;
  proposal.comments.emplace_back("A forecast of the next time step.");
  proposal.targets = proposal.inputs;
  proposal.input_axes = proposal.target_axes = {"T" + data::spatial_letters(rank - 2) + "C"};
  proposal.is_forecast = proposal.is_per_position = true;
  return true;
}

std::optional<Proposal> propose_for(const std::vector<FileSet>& sets, const FileSet& set) {
  const std::vector<const SetDataset*> datasets = first_matches(set);
  const auto rank_as_input = [](const SetDataset* one) {
    return std::pair(input_likeness(one->pattern) >= 0, data::product(one->facts.shape));
  };
  if (datasets.empty()) return std::nullopt;
  const SetDataset& input = **std::ranges::max_element(datasets, {}, rank_as_input);
  const SetDataset& target =
      **std::ranges::max_element(datasets, {}, [](const SetDataset* one) { return target_likeness(one->pattern); });
  std::map<std::string, Matches> matches = matches_by_pattern(set);
  Proposal proposal;
  add_selection(input, input.pattern, proposal.inputs, proposal);
  const std::string group = input.pattern.substr(0, input.pattern.find('/', input.pattern.find('*')));
  if (!take_as_trajectories(input, set, proposal)) {
    if (&target != &input && target_likeness(target.pattern) > 0) {
      take_dataset_as_target(target, input, matches[target.pattern], proposal);
    } else if (!choose_attribute(matches[input.pattern], proposal) && !choose_attribute(matches[group], proposal)) {
      return std::nullopt;
    }
    proposal.comments.emplace_back("If only a sample's form matters, set `normalize = samples` for mean and std.");
  }
  find_files(sets, set, {input.pattern}, proposal);
  return proposal;
}

}  // namespace

std::optional<Proposal> propose_samples(const std::vector<FileSet>& sets) {
  for (const FileSet* set : training_sets(sets)) {
    if (std::optional<Proposal> proposal = propose_for(sets, *set)) return proposal;
  }
  return std::nullopt;
}

}  // namespace hpctrain::tools
