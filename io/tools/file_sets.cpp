#include "io/tools/file_sets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "io/data/survey.hpp"
#include "io/tools/coordinates.hpp"
#include "io/tools/roles.hpp"

namespace hpctrain {
namespace {

std::string outline_of(const Contents& contents) {
  std::string outline;
  for (const Member& member : contents.members) {
    if (member.fault) outline += member.path + " unread\n";
    if (member.dataset) outline += fmt::format("{} {}\n", member.path, member.dataset->shape.size());
  }
  return outline;
}

void survey_into(SetDataset& dataset, const SurveyedFile& file) {
  try {
    StoredArray array = file.survey(dataset.path, "data.input");
    if (product(array.shape) == 0) return;
    if (!array.unwritten.empty()) {
      throw data_fault(array, "the data at " + shape_text(array.unwritten) + " was never written", "");
    }
    dataset.arrays.push_back(std::move(array));
  } catch (const Error& fault) {
    if (dataset.problem.empty()) dataset.problem = fault.what();
  }
}

void survey_set(FileSet& set) {
  constexpr size_t most_files = 64;
  const size_t count = std::min(set.files.size(), most_files);
  for (const Member& member : set.contents.members) {
    if (!member.dataset || !member.dataset->other_use.empty()) continue;
    set.datasets.push_back({.path = member.path, .facts = *member.dataset});
  }
  for (size_t pick = 0; pick < count; ++pick) {
    const SurveyedFile file(set.files[pick * set.files.size() / count]);
    for (SetDataset& dataset : set.datasets) survey_into(dataset, file);
  }
  find_coordinates(set);
}

}  // namespace

const SetDataset* FileSet::find(const std::string& path) const {
  const auto found =
      std::find_if(datasets.begin(), datasets.end(), [&](const SetDataset& dataset) { return dataset.path == path; });
  return found == datasets.end() ? nullptr : &*found;
}

std::vector<FileSet> gather_file_sets(const std::vector<std::string>& files) {
  std::vector<FileSet> sets;
  std::map<std::pair<Role, std::string>, size_t> numbers;
  for (const auto& [file, role] : roles_of_files(files)) {
    Contents contents = read_contents(file);
    const auto [number, is_new] = numbers.try_emplace({role, outline_of(contents)}, sets.size());
    if (is_new) sets.push_back({.role = role, .contents = std::move(contents)});
    sets[number->second].files.push_back(file);
  }
  for (FileSet& set : sets) survey_set(set);
  return sets;
}

}  // namespace hpctrain
