#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/settings.hpp"
#include "io/config/syntax/ini.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {

/// In a default, it stands for the configuration's file name without its extension.
inline constexpr std::string_view stem_mark = "STEM";
inline constexpr int64_t most_trials = 10'000;

/// What a run that resumes may do with a key's stored value.
enum class Resume {
  fixed,
  may_change,
  fixed_in_sweep,  ///< may change in a run alone, but a sweep must judge all its trials alike
  auto_keeps,      ///< fixed, and `auto` stands for the stored value
  may_be_auto,     ///< fixed, or `auto`
  may_grow,        ///< the trials of a sweep, which are compared elsewhere
  same_data,       ///< paths whose contents are judged elsewhere
  same_file_name,  ///< a path whose folder may change
};

/// All that the program knows about a key.
struct Key {
  std::string section;
  std::string name;
  std::string fallback;  ///< the default as a user would write it; empty if the key is required
  Resume resume;
  std::string meaning;
  std::string accepts;
  Numbers numbers;
  std::function<void(const Entry&, Settings&)> parse;
  std::function<std::string(const Settings&)> print;

  std::string full_name() const { return section + "." + name; }
};

/// The table of keys, section by section.
const std::vector<Key>& all_keys();
/// Null if there is none with that full name.
const Key* find_key(std::string_view full_name);
/// Some of the keys, and the layers, as an INI file.
std::string to_ini(const Settings& settings, const std::function<bool(const Key&)>& is_wanted);

/// Those of the table in order, then [layers].
std::vector<std::string> section_names();

}  // namespace hpctrain::config
