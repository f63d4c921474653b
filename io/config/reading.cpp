#include "io/config/reading.hpp"

#include <fmt/core.h>

#include <system_error>

#include "core/error.hpp"
#include "io/config/consistency.hpp"
#include "io/config/key_names.hpp"
#include "io/config/keys.hpp"
#include "io/config/syntax/text_file.hpp"

namespace hpctrain::config {
namespace {

std::filesystem::path canonical_folder(const std::filesystem::path& folder) {
  std::error_code fault;
  std::filesystem::path found = std::filesystem::canonical(folder.empty() ? "." : folder, fault);
  if (fault) {
    throw Error(
        ExitCode::bad_config,
        fmt::format("cannot find {}: {}", folder.empty() ? "the working folder" : folder.string(), fault.message()),
        "Start the job from a folder that exists.");
  }
  return found;
}

/// A pipe, as in `hpctrain <(...)`, has no folder from which its relative paths could start.
std::filesystem::path folder_of(const std::filesystem::path& file) {
  std::error_code ignored;
  return canonical_folder(std::filesystem::is_regular_file(file, ignored) ? file.parent_path() : "");
}

RawConfig make_raw_config(const std::string& text, const std::filesystem::path& file, const std::vector<Entry>& changes,
                          const Entry* correction) {
  RawConfig raw_config(text, file, folder_of(file), correction);
  for (const Entry& change : changes)
    raw_config.override_with(correction && correction->origin == change.origin ? *correction : change);
  raw_config.settle_sweep();
  return raw_config;
}

/// Whether the suggested correction would clash with the other settings, as class_weights does with bce.
bool correction_fails(const std::string& text, const std::filesystem::path& file, const std::vector<Entry>& changes,
                      const Entry& corrected) {
  bool values_are_valid = false;
  try {
    const RawConfig raw_config = make_raw_config(text, file, changes, &corrected);
    const Settings settings = raw_config.settings();
    values_are_valid = true;
    check_consistency(settings, raw_config);
    return false;
  } catch (const Error& fault) {
    return values_are_valid && std::string_view(fault.what()).starts_with(corrected.origin + ": ");
  }
}

}  // namespace

RawConfig read_raw_config(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  std::vector<Entry> changes;
  changes.reserve(overrides.size());
  for (const std::string& assignment : overrides)
    changes.push_back(parse_override(assignment, canonical_folder(""), section_names()));
  const std::string text = read_text_file(file);
  try {
    return make_raw_config(text, file, changes, nullptr);
  } catch (const MisspeltKey& slip) {
    if (correction_fails(text, file, changes, slip.corrected)) throw Error(slip.plain);
    throw;
  }
}

}  // namespace hpctrain::config
