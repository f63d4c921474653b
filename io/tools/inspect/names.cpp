#include "io/tools/inspect/names.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <initializer_list>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/text.hpp"

namespace hpctrain::tools {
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

using Words = std::vector<std::string>;

struct RoleWord {
  std::string_view text;
  Role role;
  bool stands_alone = true;  ///< else it counts only beside a like name with the opposite role
};

/// Each word comes before those that it contains.
constexpr auto role_words = std::to_array<RoleWord>({{"validation", Role::validation},
                                                     {"validate", Role::validation},
                                                     {"valid", Role::validation},
                                                     {"vali", Role::validation},
                                                     {"evaluation", Role::validation},
                                                     {"eval", Role::validation},
                                                     {"val", Role::validation},
                                                     {"dev", Role::validation},
                                                     {"testing", Role::test},
                                                     {"test", Role::test},
                                                     {"holdout", Role::test},
                                                     {"heldout", Role::test},
                                                     {"held", Role::test},
                                                     {"training", Role::training},
                                                     {"train", Role::training},
                                                     {"va", Role::validation, false},
                                                     {"vl", Role::validation, false},
                                                     {"tst", Role::test, false},
                                                     {"te", Role::test, false},
                                                     {"ts", Role::test, false},
                                                     {"trn", Role::training, false},
                                                     {"tr", Role::training, false}});

/// Whether a role's word is unambiguous between this prefix and suffix, as in "xval" and "testimages".
bool is_plain_setting(std::string_view before, std::string_view after) {
  constexpr std::array<std::string_view, 10> nouns{"",     "s",    "x",       "y",      "set",
                                                   "sets", "data", "dataset", "images", "labels"};
  return (before.empty() || before == "x" || before == "y") && std::ranges::count(nouns, after) > 0;
}

/// A role's word counts anywhere in `word` if `others` has the same with the opposite role: "mnisttest", "mnisttrain".
NamedRole role_of_word(const std::string& word, const std::set<std::string>& others) {
  for (const RoleWord& known : role_words) {
    const size_t at = word.rfind(known.text);
    if (at == std::string::npos) continue;
    const std::string before = word.substr(0, at);
    const std::string after = word.substr(at + known.text.size());
    const bool plain = is_plain_setting(before, after);
    const auto is_opposite = [&](const RoleWord& other) {
      return (other.role == Role::training) != (known.role == Role::training) &&
             (plain || (known.stands_alone && other.stands_alone)) &&
             others.contains(std::string(before).append(other.text).append(after));
    };
    if ((plain && known.stands_alone) || std::ranges::any_of(role_words, is_opposite))
      return {known.role, before + after};
  }
  return {std::nullopt, word};
}

/// Returns the path's last name without its role, so that "trainx" becomes "x".
std::string bare_name(const std::string& path) {
  Words words = words_in(last_name(path));
  for (std::string& word : words) word = role_of_word(word, {}).rest;
  return join(words, " ");
}

/// Splits a path into words, with "/" between its parts and each role as one word.
Words words_of_path(const std::string& path) {
  Words words;
  for (const std::string& name : split(path, '/')) {
    // MNIST calls its test set t10k.
    if (name.find("t10k") != std::string::npos) words.emplace_back("test");
    for (std::string& word : words_in(name)) {
      if (word == "out" && !words.empty() && words.back() == "hold") {
        words.back() = "holdout";
      } else if (word.starts_with("train") && role_of_word(word.substr(5), {}).role) {
        words.insert(words.end(), {"train", word.substr(5)});
      } else {
        words.push_back(std::move(word));
      }
    }
    words.emplace_back("/");
  }
  return words;
}

/// Drops the words for roles that all the names have, if they differ in others.
void drop_shared_roles(std::vector<Words>& names, const std::map<std::string, NamedRole>& meanings) {
  std::map<std::string, std::ptrdiff_t> shared;
  bool differ = false;
  for (const auto& [word, meaning] : meanings) {
    if (!meaning.role) continue;
    std::set<std::ptrdiff_t> counts;
    for (const Words& name : names) counts.insert(std::ranges::count(name, word));
    shared[word] = *counts.begin();
    differ |= counts.size() > 1;
  }
  if (!differ) return;
  for (Words& name : names) {
    for (const auto& [word, count] : shared) {
      for (std::ptrdiff_t done = 0; done < count; ++done) name.erase(std::ranges::find(name, word));
    }
  }
}

struct Roles {
  std::optional<Role> last;  ///< the last role named; training counts only if no other is
  bool with_training = false;
};

Roles roles_in(const Words& words, const std::map<std::string, NamedRole>& meanings) {
  Roles roles;
  std::optional<Role> previous;
  for (const std::string& word : words) {
    if (word == "and") continue;
    const std::optional<Role> role = meanings.at(word).role;
    if (role && (role != Role::training || !roles.last))
      roles = {role, role != Role::training && previous == Role::training};
    previous = role;
  }
  return roles;
}

}  // namespace

std::vector<NamedRole> roles_among(const std::vector<std::string>& names) {
  std::vector<Words> words;
  std::set<std::string> all_words;
  for (const std::string& name : names) {
    const Words& own = words.emplace_back(words_of_path(name));
    all_words.insert(own.begin(), own.end());
  }
  std::map<std::string, NamedRole> meanings;
  for (const std::string& word : all_words) meanings[word] = role_of_word(word, all_words);
  drop_shared_roles(words, meanings);
  std::vector<Roles> roles;
  std::set<std::optional<Role>> named_alone;
  for (const Words& name : words) {
    if (!roles.emplace_back(roles_in(name, meanings)).with_training) named_alone.insert(roles.back().last);
  }
  std::vector<NamedRole> named(names.size());
  for (size_t name = 0; name < names.size(); ++name) {
    auto& [role, rest] = named[name];
    role = roles[name].last;
    if (roles[name].with_training) role = named_alone.contains(role) ? std::optional(Role::mixed) : std::nullopt;
    for (const std::string& word : words[name]) rest += word == "/" ? "" : meanings.at(word).rest;
    std::ranges::copy_if(names[name], std::back_inserter(rest),
                         [](char letter) { return letter >= '0' && letter <= '9'; });
  }
  return named;
}

std::vector<NamedRole> roles_of_paths(const std::vector<std::string>& files) {
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (const std::string& file : files) paths.push_back(std::filesystem::absolute(file).lexically_normal());
  std::string common = paths.front();
  for (const std::string& path : paths) common.erase(std::ranges::mismatch(common, path).in1, common.end());
  for (std::string& path : paths) path.erase(0, common.rfind('/') + 1);
  return roles_among(paths);
}

bool names_grid(const std::string& path) { return has_word(last_name(path), {"grid"}); }

bool names_coordinate(const std::string& path) {
  const std::string group = lower_case(std::filesystem::path(path).parent_path().filename().string());
  if (has_word(path, {"coordinate", "coord", "bnd", "bounds"}) || group == "grid" || group == "dimensions") return true;
  bool found = false;
  for (const std::string& word : words_in(last_name(path))) {
    const bool is_place = has_word(word, {"lat", "latitude", "lon", "longitude", "xlat", "xlong", "time", "xtime",
                                          "timestamp", "date", "datetime", "grid"});
    found |= is_place;
    if (!is_place && word.size() > 1 && !has_word(word, {"nav", "rho", "counter"}) && !role_of_word(word, {}).role)
      return false;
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
  return has_word(bare_name(path), {"x", "input", "image", "img", "data", "feature", "raw", "noisy"}) ? 1 : 0;
}

int target_likeness(const std::string& path) {
  const std::string name = bare_name(path);
  if (has_word(name, {"name", "weight"})) return -1;
  // CosmoFlow's unitPar is its physPar, normalised.
  if (last_name(path) == "unitPar" || has_word(name, {"y", "label", "target"})) return 2;
  if (has_word(name, {"class", "mask", "output", "truth", "gt", "seg", "segmentation", "category", "clean"})) return 1;
  return has_word(name, {"id", "index", "indices", "idx", "split", "fold"}) ? -1 : 0;
}

bool names_classes(const std::string& path) {
  return has_word(bare_name(path), {"label", "class", "category", "mask", "seg", "segmentation"});
}

bool names_volume(const std::string& path) { return has_word(last_name(path), {"raw", "volume"}); }

bool names_channels(std::string_view dimension) {
  return has_word(dimension, {"c", "channel", "chan", "band", "variable", "var", "feature", "field", "component"});
}

}  // namespace hpctrain::tools
