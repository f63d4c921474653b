#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/settings.hpp"
#include "io/config/syntax/ini.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {

/// In a default value, this stands for the configuration's file name without its extension.
inline constexpr std::string_view stem_mark = "STEM";
inline constexpr int64_t most_trials = 10'000;

/// What a run that resumes may do with a key's stored value.
enum class Resume {
  fixed,
  may_change,
  fixed_in_sweep,  ///< may change in a single run, but a sweep must score all its trials alike
  auto_keeps,      ///< fixed, and `auto` stands for the stored value
  may_be_auto,     ///< fixed, or `auto`
  may_grow,        ///< the trials of a sweep, which are compared elsewhere
  same_data,       ///< paths, whose contents the data's fingerprint checks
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
/// The keys of the section [data.NAME].
const std::vector<Key>& section_keys(const std::string& name);
/// The table's keys, and after those of [data] the keys of each such section that either has.
std::vector<const Key*> keys_of(const Settings& one, const Settings& other);
/// The NAME of data.NAME.KEY.
std::optional<std::string> section_of(std::string_view full_name);
/// Returns null if no key has that full name.
const Key* find_key(std::string_view full_name);
/// Writes some of the keys, and the layers, as an INI file.
std::string to_ini(const Settings& settings, const std::function<bool(const Key&)>& is_wanted);

/// Returns the table's sections in order, and then [layers].
std::vector<std::string> section_names();

}  // namespace hpctrain::config
