#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/ini.hpp"
#include "io/config/settings.hpp"

namespace hpctrain::config {

/// A configuration whose names are known to be right, and whose values are still text. Throws ExitCode::bad_config.
class Draft {
 public:
  /// `text` is that of `file`, and its relative paths start at `folder`.
  Draft(std::string_view text, const std::filesystem::path& file, const std::filesystem::path& folder);

  /// Replaces a key's value or a layer, appends a new layer, or takes either out if the value is empty.
  void override_with(Entry entry);

  /// Each value is checked on its own, but not against the others.
  Settings settings() const;

  /// Where the key with that full name got its value.
  const Entry& entry(const std::string& name) const;

 private:
  void add_from_file(Entry entry);

  std::map<std::string, Entry> defaults_;
  std::map<std::string, Entry> given_;
  std::vector<Entry> layers_;
};

}  // namespace hpctrain::config
