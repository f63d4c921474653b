#include "io/tools/names.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <set>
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

/// As in "val", "valset" and "validationdata".
std::optional<Role> role_of_word(std::string_view word) {
  for (const std::string_view ending : {"s", "set", "data"}) {
    if (word.ends_with(ending)) word.remove_suffix(ending.size());
  }
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, word) > 0;
  };
  if (is_among({"train", "training", "xtrain", "ytrain"})) return Role::training;
  if (is_among({"val", "vali", "valid", "validate", "validation", "dev", "eval", "evaluation", "xval", "yval"}))
    return Role::validation;
  if (is_among({"test", "testing", "holdout", "heldout", "held", "xtest", "ytest"})) return Role::test;
  return std::nullopt;
}

}  // namespace

Role role_of(const std::string& path) {
  const std::vector<std::string> names = split(path, '/');
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    std::set<Role> roles;
    for (const std::string& word : words_in(*name)) {
      if (const std::optional<Role> role = role_of_word(word)) roles.insert(*role);
    }
    // MNIST's name for its test set.
    if (name->find("t10k") != std::string::npos || lower_case(*name).find("hold_out") != std::string::npos)
      roles.insert(Role::test);
    if (!roles.empty()) return *roles.begin();
  }
  return Role::training;
}

std::string without_role(const std::string& path) {
  std::vector<std::string> words = words_in(path);
  for (std::string& word : words) {
    if (role_of_word(word)) word.erase(word[0] == 'x' || word[0] == 'y' ? 1 : 0);
  }
  std::string rest = join(words, "");
  std::ranges::copy_if(path, std::back_inserter(rest), [](char letter) { return letter >= '0' && letter <= '9'; });
  return rest;
}

bool names_coordinate(const std::string& path) {
  const std::string group = lower_case(std::filesystem::path(path).parent_path().filename().string());
  if (has_word(path, {"coordinate", "coord", "bnd", "bounds"}) || group == "grid" || group == "dimensions") return true;
  bool found = false;
  for (const std::string& word : words_in(last_name(path))) {
    const bool is_place = has_word(word, {"lat", "latitude", "lon", "longitude", "xlat", "xlong", "time", "xtime",
                                          "timestamp", "date", "datetime", "grid"});
    found |= is_place;
    if (!is_place && word.size() > 1 && !has_word(word, {"nav", "rho", "counter"}) && !role_of_word(word)) return false;
  }
  return found;
}

std::string axis_name_of(const std::string& path) {
  std::string name = lower_case(last_name(path));
  if (name.size() == 2 && (name[1] == name[0] || name[1] == 's')) name.pop_back();
  const std::set<std::string> axes{"x",     "y",   "z",    "t",        "r",          "depth",    "height",
                                   "level", "lev", "plev", "altitude", "wavelength", "frequency"};
  return axes.contains(name) ? name : "";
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
  return has_word(name, {"id", "index", "indices", "idx", "split", "fold"}) ? -1 : 0;
}

bool names_classes(const std::string& path) {
  return has_word(last_name(path), {"label", "class", "category", "mask", "seg", "segmentation"});
}

bool names_channels(std::string_view dimension) {
  return has_word(dimension, {"c", "channel", "chan", "band", "variable", "var", "feature", "field", "component"});
}

}  // namespace hpctrain
