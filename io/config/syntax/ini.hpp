#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace hpctrain::config {

/// Its keys are names that the user gives.
inline constexpr std::string_view layers_section = "layers";
/// Besides keys of its own it takes those of other sections, with several values each.
inline constexpr std::string_view sweep_section = "sweep";
/// Whether [sweep] can vary the keys of that section.
bool is_sweepable(std::string_view section);

/// One `key = value`, whose value is not parsed yet.
struct Entry {
  std::string section;           ///< in lower case; empty before the first heading
  std::string key;               ///< as written
  std::string value;             ///< as written, less its comment
  std::string origin;            ///< as in "config.ini:12" or "--set train.batch=64"
  std::filesystem::path folder;  ///< canonical; where its relative paths start

  std::string full_name() const { return section + "." + key; }
  /// Throws ExitCode::bad_config. `problem` completes "config.ini:12: train.batch = 0 ...".
  [[noreturn]] void refuse(const std::string& problem, const std::string& advice) const;
};

/// Returns the entries of `text` in order, under headings that are among `sections`. `name` is for messages.
std::vector<Entry> parse_ini(std::string_view text, const std::string& name, const std::filesystem::path& folder,
                             const std::vector<std::string>& sections);

/// Reads "SECTION.KEY=VALUE", in which nothing is a comment. Throws ExitCode::usage if it is not of that form.
Entry parse_override(const std::string& assignment, const std::filesystem::path& folder,
                     const std::vector<std::string>& sections);

/// Throws ExitCode::bad_config.
[[noreturn]] void refuse_at(const std::string& origin, const std::string& problem, const std::string& advice);

}  // namespace hpctrain::config
