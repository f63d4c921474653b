#include "io/tools/names.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <initializer_list>
#include <vector>

#include "core/text.hpp"

namespace hpctrain {
namespace {

/// "XTrain_labels0" has the words x, train and labels.
std::vector<std::string> words_in(std::string_view name) {
  const auto is_upper = [&](size_t at) { return at < name.size() && name[at] >= 'A' && name[at] <= 'Z'; };
  const auto is_lower = [&](size_t at) { return at < name.size() && name[at] >= 'a' && name[at] <= 'z'; };
  std::string spaced;
  for (size_t at = 0; at < name.size(); ++at) {
    if (is_upper(at) && at > 0 && (is_lower(at - 1) || is_lower(at + 1))) spaced += ' ';
    spaced += is_upper(at) || is_lower(at) ? name[at] : ' ';
  }
  return split(lower_case(spaced), ' ');
}

/// Plurals count too.
bool has_word(std::string_view name, std::initializer_list<std::string> wanted) {
  const std::vector<std::string> words = words_in(name);
  return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
    return std::any_of(wanted.begin(), wanted.end(),
                       [&](const std::string& one) { return word == one || word == one + "s" || word == one + "es"; });
  });
}

std::string last_name(const std::string& path) { return std::filesystem::path(path).filename(); }

}  // namespace

Role role_of(const std::string& path) {
  const std::string folder = std::filesystem::path(path).parent_path().filename();
  for (const std::string& name : {last_name(path), folder}) {
    if (has_word(name, {"train", "training"})) break;
    if (has_word(name, {"val", "valid", "validation", "dev", "eval"})) return Role::validation;
    if (has_word(name, {"test", "testing"})) return Role::test;
  }
  return Role::training;
}

int input_likeness(const std::string& path) {
  if (target_likeness(path) > 0) return -1;
  return has_word(last_name(path), {"x", "input", "image", "img", "data", "feature", "raw", "noisy"}) ? 1 : 0;
}

int target_likeness(const std::string& path) {
  const std::string name = last_name(path);
  if (has_word(name, {"name", "weight"})) return -1;
  // CosmoFlow's unitPar is its physPar, normalised.
  if (name == "unitPar" || has_word(name, {"y", "label", "target"})) return 2;
  if (has_word(name, {"class", "mask", "output", "truth", "gt", "seg", "segmentation", "category", "clean"})) return 1;
  return has_word(name, {"id", "index", "indices", "idx", "time", "timestamp", "lat", "lon", "split", "fold"}) ? -1 : 0;
}

bool names_channels(std::string_view dimension) {
  return has_word(dimension, {"c", "channel", "chan", "band", "variable", "var", "feature", "field", "component"});
}

}  // namespace hpctrain
