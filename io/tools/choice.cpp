#include "io/tools/choice.hpp"

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "io/data/file_patterns.hpp"

namespace hpctrain {
namespace {

struct Candidate {
  const FileSet* set;
  const SetDataset* dataset;

  const StoredArray& array() const { return dataset->arrays.front(); }
};

std::vector<Candidate> all_candidates(const std::vector<FileSet>& sets) {
  std::vector<Candidate> candidates;
  for (const FileSet& set : sets) {
    for (const SetDataset& dataset : set.datasets) {
      if (!dataset.arrays.empty()) candidates.push_back({&set, &dataset});
    }
  }
  return candidates;
}

/// Of those meant for training and not named as targets, the largest, unless one of a like size is named as an input.
auto rank_as_input(const Candidate& candidate) {
  const std::string& path = candidate.dataset->path;
  double values = 0;
  for (const StoredArray& array : candidate.dataset->arrays) values += static_cast<double>(product(array.shape));
  values *= static_cast<double>(candidate.set->files.size()) / static_cast<double>(candidate.dataset->arrays.size());
  return std::tuple(input_likeness(path) >= 0, candidate.set->role == Role::training, role_of(path) == Role::training,
                    values * (input_likeness(path) > 0 ? 16 : 1), candidate.array().type.kind == NumberKind::floating);
}

std::vector<Reading> readings_with(const Candidate& input, const StoredArray* target) {
  const std::vector<StoredArray>& arrays = input.dataset->arrays;
  const bool alike = std::all_of(arrays.begin(), arrays.end(),
                                 [&](const StoredArray& array) { return array.shape == input.array().shape; });
  return likely_readings({input.array(), input.dataset->facts, input.set->files.size(), alike}, target);
}

bool can_pair(const Candidate& input, const Candidate& target) {
  if (target.dataset == input.dataset || role_of(target.dataset->path) != role_of(input.dataset->path)) return false;
  return target.set->role == input.set->role && target.set->files.size() == input.set->files.size();
}

/// Sets the choice's readings and other targets.
std::optional<Candidate> choose_target(const Candidate& input, const std::vector<Candidate>& candidates,
                                       Choice& choice) {
  const auto group_of = [](const Candidate& one) { return std::filesystem::path(one.dataset->path).parent_path(); };
  std::optional<Candidate> best;
  std::tuple<int, bool, bool, int, bool> best_rank;
  for (const Candidate& target : candidates) {
    if (!can_pair(input, target)) continue;
    const std::vector<Reading> readings = readings_with(input, &target.array());
    if (readings.empty()) continue;
    choice.other_targets.push_back(target.dataset->path);
    const std::tuple rank(target_likeness(target.dataset->path), target.set == input.set,
                          group_of(target) == group_of(input), readings.front().score,
                          target.array().type.kind != NumberKind::floating);
    if (best && rank <= best_rank) continue;
    best = target;
    best_rank = rank;
    choice.readings = readings;
  }
  if (best) std::erase(choice.other_targets, best->dataset->path);
  return best;
}

/// The files for `role` that hold datasets with the names and ranks of `wanted`.
std::vector<std::string> files_holding(const std::vector<FileSet>& sets, Role role,
                                       const std::vector<const SetDataset*>& wanted) {
  std::vector<std::string> files;
  for (const FileSet& set : sets) {
    const auto is_held = [&](const SetDataset* dataset) {
      const SetDataset* found = set.find(dataset->path);
      if (found == nullptr) return false;
      const bool is_empty = found->arrays.empty() && found->problem.empty();
      return is_empty || found->facts.shape.size() == dataset->facts.shape.size();
    };
    if (set.role == role && std::all_of(wanted.begin(), wanted.end(), is_held)) {
      files.insert(files.end(), set.files.begin(), set.files.end());
    }
  }
  std::sort(files.begin(), files.end(), naturally_before);
  return files;
}

std::optional<SplitChoice> split_of(const std::vector<FileSet>& sets, Role role, const SetDataset& input,
                                    const SetDataset& target, bool apart) {
  SplitChoice split{.input = input.path, .target = target.path};
  split.files = apart ? files_holding(sets, role, {&input}) : files_holding(sets, role, {&input, &target});
  if (apart) split.target_files = files_holding(sets, role, {&target});
  if (split.files.empty() || (apart && split.target_files.size() != split.files.size())) return std::nullopt;
  return split;
}

/// "x_val" for "x_train", and "XVal" for "XTrain".
const SetDataset* counterpart(const FileSet& set, const std::string& path, Role role) {
  const auto same_but_for_role = [&](const SetDataset& other) {
    const size_t at = std::min(path.find("train"), path.find("Train"));
    if (at == std::string::npos || role_of(other.path) != role || other.arrays.empty()) return false;
    const std::string rest = path.substr(at + (path.compare(at + 1, 7, "raining") == 0 ? 8 : 5));
    return other.path.starts_with(path.substr(0, at)) && other.path.ends_with(rest);
  };
  const auto found = std::find_if(set.datasets.begin(), set.datasets.end(), same_but_for_role);
  return found == set.datasets.end() ? nullptr : &*found;
}

std::optional<SplitChoice> choose_validation(const std::vector<FileSet>& sets, const Candidate& input,
                                             const Candidate& target) {
  const bool apart = target.set != input.set;
  for (const Role role : {Role::validation, Role::test}) {
    if (role == input.set->role) continue;
    if (auto split = split_of(sets, role, *input.dataset, *target.dataset, apart)) return split;
    for (const FileSet& set : sets) {
      const SetDataset* held_input = counterpart(set, input.dataset->path, role);
      const SetDataset* held_target = counterpart(set, target.dataset->path, role);
      if (held_input && held_target) return split_of(sets, set.role, *held_input, *held_target, false);
    }
  }
  return std::nullopt;
}

}  // namespace

bool Choice::needs_fill() const {
  const Moments& all = input->statistics.value().all;
  return input->arrays.front().packing.has_marks && all.not_finite() > 0 && all.count() > 0;
}

std::optional<Choice> choose_data(const std::vector<FileSet>& sets) {
  const std::vector<Candidate> candidates = all_candidates(sets);
  std::optional<Candidate> input;
  for (const Candidate& candidate : candidates) {
    if (candidate.array().shape.empty() || readings_with(candidate, nullptr).empty()) continue;
    if (!input || rank_as_input(candidate) > rank_as_input(*input)) input = candidate;
  }
  if (!input) return std::nullopt;

  Choice choice{.input = input->dataset, .readings = readings_with(*input, nullptr)};
  choice.training = {.files = input->set->files, .input = input->dataset->path};
  const std::optional<Candidate> target = choose_target(*input, candidates, choice);
  if (!target) return choice;
  choice.target = target->dataset;
  choice.training.target = target->dataset->path;
  if (target->set == input->set) {
    choice.training.files = files_holding(sets, input->set->role, {input->dataset, target->dataset});
  } else {
    choice.training.target_files = target->set->files;
  }
  choice.validation = choose_validation(sets, *input, *target);
  return choice;
}

}  // namespace hpctrain
