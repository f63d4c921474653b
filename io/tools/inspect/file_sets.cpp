#include "io/tools/inspect/file_sets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>
#include <utility>

#include "io/data/index/survey.hpp"
#include "io/tools/inspect/coordinates.hpp"
#include "io/tools/inspect/roles.hpp"

namespace hpctrain::tools {
namespace {

std::string outline_of(const Contents& contents) {
  std::string outline;
  for (const Member& member : contents.members) {
    if (member.fault) outline += member.path + " unread\n";
    if (!member.dataset || member.match > 0) continue;
    outline +=
        fmt::format("{} {}\n", member.pattern.empty() ? member.path : member.pattern, member.dataset->shape.size());
  }
  return outline;
}

void survey_into(SetDataset& dataset, const data::SurveyedFile& file) {
  try {
    data::StoredArray array = file.survey(dataset.path, "data.input");
    if (data::product(array.shape) == 0) return;
    if (!array.unwritten.empty()) {
      throw data::data_fault(array, "the data at " + data::shape_text(array.unwritten) + " was never written", "");
    }
    dataset.arrays.push_back(std::move(array));
  } catch (const Error& fault) {
    if (!dataset.problem.empty()) return;
    dataset.problem = fault.advice().empty() ? fault.what() : fmt::format("{}. {}", fault.what(), fault.advice());
  }
}

/// Labels are small, and a class may lie in one file alone, so the number of files goes by the dataset's size.
size_t files_to_survey(const SetDataset& dataset, size_t files) {
  constexpr double fewest_files = 64;
  constexpr double most_values = 1 << 26;
  constexpr double cost_of_opening = 4096;
  double values = 1;
  for (const int64_t size : dataset.facts.shape) values *= static_cast<double>(size);
  return std::min(files, static_cast<size_t>(std::max(fewest_files, most_values / std::max(values, cost_of_opening))));
}

void survey_set(FileSet& set) {
  constexpr size_t most_matches = 32;
  for (const Member& member : set.contents.members) {
    if (!member.dataset || !member.dataset->other_use.empty() || member.match >= most_matches) continue;
    set.datasets.push_back({.path = member.path, .facts = *member.dataset, .pattern = member.pattern});
  }
  const size_t files = set.files.size();
  for (size_t number = 0; number < files; ++number) {
    std::optional<data::SurveyedFile> file;
    for (SetDataset& dataset : set.datasets) {
      const size_t count = files_to_survey(dataset, files);
      if (number * count % files >= count) continue;
      if (!file) file.emplace(set.files[number]);
      if (dataset.pattern.empty() || file->has(dataset.path)) survey_into(dataset, *file);
    }
  }
  find_coordinates(set);
}

void name_member_roles(std::vector<FileSet>& sets) {
  std::vector<std::string> paths;
  for (const FileSet& set : sets) {
    for (const Member& member : set.contents.members) paths.push_back(member.path);
  }
  const std::vector<NamedRole> roles = roles_among(paths);
  auto role = roles.begin();
  for (FileSet& set : sets) {
    for (const Member& member : set.contents.members) set.member_roles[member.path] = *role++;
  }
}

}  // namespace

const SetDataset* FileSet::find(const std::string& path) const {
  const auto found =
      std::find_if(datasets.begin(), datasets.end(), [&](const SetDataset& dataset) { return dataset.path == path; });
  return found == datasets.end() ? nullptr : &*found;
}

std::vector<FileSet> gather_file_sets(const std::vector<std::string>& files) {
  std::vector<FileSet> sets;
  std::map<std::tuple<Role, bool, std::string>, size_t> numbers;
  for (const auto& [file, role, is_named] : roles_of_files(files)) {
    Contents contents = read_contents(file);
    const auto [number, is_new] = numbers.try_emplace({role, is_named, outline_of(contents)}, sets.size());
    if (is_new) sets.push_back({.role = role, .is_named = is_named, .contents = std::move(contents)});
    sets[number->second].files.push_back(file);
  }
  for (FileSet& set : sets) {
    // An unmarked file beside a training file, as all.h5 is beside train.h5, may hold more than the training data.
    if (!set.is_named && numbers.contains({Role::training, true, outline_of(set.contents)})) set.role = Role::mixed;
  }
  name_member_roles(sets);
  for (FileSet& set : sets) survey_set(set);
  return sets;
}

}  // namespace hpctrain::tools
