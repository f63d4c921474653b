#include "io/tools/inspect/choice.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>

#include "io/data/axes.hpp"
#include "io/data/conventions/axis_order.hpp"
#include "io/data/conventions/file_pairing.hpp"
#include "io/data/index/file_patterns.hpp"
#include "io/tools/inspect/patch_guess.hpp"

namespace hpctrain::tools {
namespace {

struct Candidate {
  const FileSet* set;
  const SetDataset* dataset;

  const data::StoredArray& array() const { return dataset->arrays.front(); }
  const NamedRole& name() const { return set->member_roles.at(dataset->path); }
  Role role() const { return name().role.value_or(Role::training); }
  bool is_named_for_training() const {
    return name().role == Role::training || (set->is_named && set->role == Role::training);
  }
};

std::vector<Candidate> all_candidates(const std::vector<FileSet>& sets) {
  std::vector<Candidate> candidates;
  for (const FileSet& set : sets) {
    for (const SetDataset& dataset : set.datasets) {
      if (!dataset.arrays.empty() && !dataset.is_coordinate && set.role != Role::mixed)
        candidates.push_back({&set, &dataset});
    }
  }
  return candidates;
}

bool is_held_out(const FileSet& set, const std::string& path) {
  return set.role != Role::training || set.member_roles.at(path).role.value_or(Role::training) != Role::training;
}

/// Whether any file or dataset, readable or not, is meant for training.
bool has_training_data(const std::vector<FileSet>& sets) {
  for (const FileSet& set : sets) {
    const auto is_array = [](const Member& member) {
      return member.fault || (member.dataset && member.dataset->other_use.empty() &&
                              (member.dataset->shape.size() > 1 || input_likeness(member.path) > 0));
    };
    for (const Member& member : set.contents.members) {
      if (is_array(member) && (set.role == Role::mixed || !is_held_out(set, member.path))) return true;
    }
  }
  return false;
}

double values_in(const Candidate& candidate) {
  double values = 0;
  for (const data::StoredArray& array : candidate.dataset->arrays)
    values += static_cast<double>(data::product(array.shape));
  return values * static_cast<double>(candidate.set->files.size()) /
         static_cast<double>(candidate.dataset->arrays.size());
}

/// The largest dataset ranks first, unless one of a similar size is named like an input.
auto rank_as_input(const Candidate& candidate) {
  return std::tuple(values_in(candidate) * (input_likeness(candidate.dataset->path) > 0 ? 16 : 1),
                    candidate.array().type.kind == data::NumberKind::floating);
}

bool has_unread_members(const FileSet& set) {
  return std::ranges::any_of(set.contents.members, [](const Member& member) { return member.fault.has_value(); });
}

std::vector<Reading> readings_with(const Candidate& input, const data::StoredArray* target) {
  const std::vector<data::StoredArray>& arrays = input.dataset->arrays;
  const data::Shard first{input.array()};
  const bool alike = std::ranges::all_of(arrays, [&](const data::StoredArray& array) {
    return data::shard_like(array, first).sample_shape() == first.array.shape;
  });
  const bool irregular = std::ranges::any_of(arrays, [&](const data::StoredArray& array) {
    const std::vector<int64_t> shape = data::shard_like(array, first).sample_shape();
    return shape.size() > 1 && !std::equal(shape.begin() + 1, shape.end(), first.array.shape.begin() + 1);
  });
  return likely_readings({input.array(), input.set->files.size(), alike, irregular}, target);
}

/// Training pairs files in natural order, so their names must correspond in that order.
bool pair_in_order(const std::vector<std::string>& inputs, const std::vector<std::string>& targets) {
  return inputs.size() == targets.size() && data::paired_by_name(inputs, targets) == targets;
}

bool can_pair(const Candidate& input, const Candidate& target) {
  if (target.dataset == input.dataset || target.role() != input.role()) return false;
  if (target_likeness(target.dataset->path) < 0 || target.set->role != input.set->role) return false;
  return target.set == input.set || pair_in_order(input.set->files, target.set->files);
}

/// A vector of weights or of heights fits some axis of the input too, so N moves to a later axis only for a dataset
/// that is named like a target.
std::vector<Reading> readings_with_target(const Candidate& input, const Candidate& target) {
  std::vector<Reading> readings = readings_with(input, &target.array());
  if (target_likeness(target.dataset->path) > 0) return readings;
  const std::vector<Reading> alone = readings_with(input, nullptr);
  std::erase_if(readings, [&](const Reading& reading) {
    const std::optional<int> axis = data::find_axis(reading.axes, 'N');
    return axis > 0 &&
           std::ranges::none_of(alone, [&](const Reading& one) { return data::find_axis(one.axes, 'N') == axis; });
  });
  return readings;
}

/// Sets the choice's readings and other targets. Returns nothing if no target fits, or if the choice would be a guess.
std::optional<Candidate> choose_target(const Candidate& input, const std::vector<Candidate>& candidates,
                                       Choice& choice) {
  const auto group_of = [](const Candidate& one) { return std::filesystem::path(one.dataset->path).parent_path(); };
  std::optional<Candidate> best;
  std::tuple<int, bool, bool, bool> best_rank;
  std::vector<Reading> best_readings;
  bool tied = false;
  for (const Candidate& target : candidates) {
    if (!can_pair(input, target)) continue;
    const std::vector<Reading> readings = readings_with_target(input, target);
    if (readings.empty() && target_likeness(target.dataset->path) > 1) choice.misfit = target.dataset;
    if (readings.empty()) continue;
    choice.other_targets.push_back(target.dataset->path);
    const std::tuple rank(target_likeness(target.dataset->path), target.set == input.set,
                          group_of(target) == group_of(input), target.name().role == input.name().role);
    if (best && rank < best_rank) continue;
    tied = best && rank == best_rank;
    best = target;
    best_rank = rank;
    best_readings = readings;
  }
  if (!best || tied) return std::nullopt;
  // Of two fields without telling names, either may be the one to predict.
  const Reading& fit = best_readings.front();
  const bool is_field = fit.per_position || (fit.target_channels > 1 && !fit.target_channel_axis);
  const bool in_doubt = choice.input_is_a_guess || choice.misfit != nullptr || has_unread_members(*input.set) ||
                        (is_field && input_likeness(input.dataset->path) == 0);
  if (target_likeness(best->dataset->path) == 0 && in_doubt) return std::nullopt;
  std::erase(choice.other_targets, best->dataset->path);
  choice.readings = best_readings;
  return best;
}

/// The files for `role` that hold datasets with the names and ranks of `wanted`.
std::vector<std::string> files_holding(const std::vector<FileSet>& sets, Role role,
                                       const std::vector<const SetDataset*>& wanted) {
  std::vector<std::string> files;
  for (const FileSet& set : sets) {
    const auto is_cached = [&](const SetDataset* dataset) {
      const SetDataset* found = set.find(dataset->path);
      if (found == nullptr) return false;
      const bool is_empty = found->arrays.empty() && found->problem.empty();
      return is_empty || found->facts.shape.size() == dataset->facts.shape.size();
    };
    if (set.role == role && std::all_of(wanted.begin(), wanted.end(), is_cached)) {
      files.insert(files.end(), set.files.begin(), set.files.end());
    }
  }
  std::sort(files.begin(), files.end(), data::naturally_before);
  return files;
}

std::optional<SplitChoice> split_of(const std::vector<FileSet>& sets, Role role, const SetDataset& input,
                                    const SetDataset& target, bool apart) {
  SplitChoice split{.input = input.path, .target = target.path};
  split.files = apart ? files_holding(sets, role, {&input}) : files_holding(sets, role, {&input, &target});
  if (apart) split.target_files = files_holding(sets, role, {&target});
  if (split.files.empty() || (apart && !pair_in_order(split.files, split.target_files))) return std::nullopt;
  return split;
}

/// Finds "x_val" for "x_train" or "x", and "XVal" for "XTrain".
const SetDataset* counterpart(const FileSet& set, const Candidate& training, Role role) {
  const auto same_but_for_role = [&](const SetDataset& other) {
    const NamedRole& name = set.member_roles.at(other.path);
    return name.role == role && !other.arrays.empty() && name.rest == training.name().rest;
  };
  const auto found = std::find_if(set.datasets.begin(), set.datasets.end(), same_but_for_role);
  return found == set.datasets.end() ? nullptr : &*found;
}

std::optional<SplitChoice> choose_validation(const std::vector<FileSet>& sets, const Candidate& input,
                                             const Candidate& target) {
  const bool apart = target.set != input.set;
  for (const Role role : {Role::validation, Role::test}) {
    if (auto split = split_of(sets, role, *input.dataset, *target.dataset, apart)) return split;
    for (const FileSet& set : sets) {
      const SetDataset* held_input = counterpart(set, input, role);
      const SetDataset* held_target = counterpart(set, target, role);
      if (held_input && held_target && set.role != Role::mixed)
        return split_of(sets, set.role, *held_input, *held_target, false);
    }
  }
  return std::nullopt;
}

/// Whether `whole` may contain `part`, as X may contain X_train.
bool may_be_whole_of(const Candidate& whole, const Candidate& part) {
  if (whole.is_named_for_training() && (whole.name().role || !part.name().role)) return false;
  if (!part.is_named_for_training()) return false;
  const std::vector<int64_t>& ours = whole.array().shape;
  const std::vector<int64_t>& theirs = part.array().shape;
  if (ours.size() != theirs.size()) return false;
  int other_sizes = 0;
  for (size_t axis = 0; axis < ours.size(); ++axis) other_sizes += ours[axis] == theirs[axis] ? 0 : 1;
  return whole.name().rest == part.name().rest ||
         (ours.size() > 1 && other_sizes <= 1 && (ours[0] != theirs[0] || whole.array().from_matlab));
}

std::optional<Candidate> choose_input(const std::vector<Candidate>& candidates, Choice& choice) {
  std::vector<Candidate> inputs;
  for (const Candidate& one : candidates) {
    const bool may_train = choice.only_held_out || !is_held_out(*one.set, one.dataset->path);
    if (may_train && input_likeness(one.dataset->path) >= 0 && !readings_with(one, nullptr).empty())
      inputs.push_back(one);
  }
  const std::vector<Candidate> all = inputs;
  std::erase_if(inputs, [&](const Candidate& one) {
    const bool is_whole = std::ranges::any_of(all, [&](const Candidate& part) { return may_be_whole_of(one, part); });
    if (is_whole) choice.left_out.push_back(one.dataset->path + " of " + one.set->files.front());
    return is_whole;
  });
  if (inputs.empty()) return std::nullopt;
  const Candidate input = *std::ranges::max_element(inputs, {}, rank_as_input);
  const auto is_rival = [&](const Candidate& other) {
    return other.dataset->path != input.dataset->path && 2 * values_in(other) > values_in(input) &&
           input_likeness(other.dataset->path) >= input_likeness(input.dataset->path);
  };
  choice.input_is_a_guess = std::ranges::any_of(inputs, is_rival) ||
                            (input_likeness(input.dataset->path) == 0 && has_unread_members(*input.set));
  return input;
}

bool any_is_transposed(const std::vector<FileSet>& sets, const std::string& path, const data::StoredArray& first) {
  return std::ranges::any_of(sets, [&](const FileSet& set) {
    const SetDataset* dataset = set.find(path);
    return dataset != nullptr && !dataset->arrays.empty() && data::share_dimensions(dataset->arrays.front(), first) &&
           !std::ranges::is_sorted(data::match_axes(dataset->arrays.front(), first));
  });
}

}  // namespace

bool Choice::knows_axes() const {
  return readings.size() == 1 || readings[0].by_rule || readings[0].score > readings[1].score;
}

std::optional<Choice> choose_data(const std::vector<FileSet>& sets) {
  const std::vector<Candidate> candidates = all_candidates(sets);
  const auto is_held = [](const Candidate& one) { return is_held_out(*one.set, one.dataset->path); };
  Choice choice{.only_held_out = !has_training_data(sets) && std::ranges::any_of(candidates, is_held)};
  const std::optional<Candidate> input = choose_input(candidates, choice);
  if (!input) return std::nullopt;

  for (const FileSet& set : sets) {
    if (set.role == Role::mixed) choice.left_out.insert(choice.left_out.end(), set.files.begin(), set.files.end());
  }
  choice.input = input->dataset;
  choice.readings = readings_with(*input, nullptr);
  choice.training = {.files = input->set->files, .input = input->dataset->path};
  const std::optional<Candidate> target = choose_target(*input, candidates, choice);
  if (!target) return choice;
  choice.target = target->dataset;
  choice.training.target = target->dataset->path;
  if (target->set == input->set) {
    choice.training.files = files_holding(sets, input->set->role, {input->dataset, target->dataset});
    for (const FileSet& set : sets) {
      if (set.is_named || !input->set->is_named) continue;
      const std::set<std::string> unnamed(set.files.begin(), set.files.end());
      std::erase_if(choice.training.files, [&](const std::string& file) { return unnamed.contains(file); });
    }
  } else {
    choice.training.target_files = target->set->files;
  }
  if (!choice.only_held_out) choice.validation = choose_validation(sets, *input, *target);
  choice.patch = guess_patch(choice, sets);
  choice.validation_is_transposed =
      choice.validation && any_is_transposed(sets, choice.validation->input, input->array());
  return choice;
}

}  // namespace hpctrain::tools
