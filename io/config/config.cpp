#include "io/config/config.hpp"

#include <fmt/core.h>

#include <system_error>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/config/consistency.hpp"
#include "io/config/draft.hpp"
#include "io/config/keys.hpp"
#include "io/config/spelling.hpp"
#include "io/config/sweep.hpp"
#include "io/config/text_file.hpp"
#include "io/config/trials.hpp"

namespace hpctrain {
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

/// A pipe, as in `hpctrain <(...)`, is in no folder that its paths could mean.
std::filesystem::path folder_of(const std::filesystem::path& file) {
  std::error_code ignored;
  return canonical_folder(std::filesystem::is_regular_file(file, ignored) ? file.parent_path() : "");
}

}  // namespace

Configuration read_configuration(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  std::vector<config::Entry> changes;
  changes.reserve(overrides.size());
  for (const std::string& assignment : overrides) {
    changes.push_back(config::parse_override(assignment, canonical_folder(""), config::section_names()));
  }
  const std::string text = config::read_text_file(file);
  config::Draft draft(text, file, folder_of(file));
  for (config::Entry& change : changes) draft.override_with(std::move(change));
  draft.settle_sweep();
  if (!draft.swept().empty()) return config::expand_sweep(std::move(draft));
  Settings settings = draft.settings();
  config::check_consistency(settings, draft);
  for (const config::IdleKey& key : config::idle_keys(settings, draft)) log::warning(key.problem, key.advice);
  return {std::move(settings)};
}

Settings read_settings(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  return read_configuration(file, overrides).settings;
}

std::string to_ini(const Settings& settings) {
  std::string text;
  std::string section;
  for (const config::Key& key : config::all_keys()) {
    if (key.section == config::sweep_section) continue;
    if (key.section != section) text += fmt::format("{}[{}]\n", text.empty() ? "" : "\n", key.section);
    section = key.section;
    text += fmt::format("{} = {}\n", key.name, key.print(settings));
  }
  if (!settings.model.layers.empty()) text += fmt::format("\n[{}]\n", config::layers_section);
  for (const LayerLine& layer : settings.model.layers) {
    text += fmt::format("{} = {}\n", layer.name, config::spelled(layer.definition));
  }
  return text;
}

Settings settings_from_ini(const std::string& text) {
  return config::Draft(text, "the checkpoint's settings", "/").settings();
}

// The INI text, then each layer's origin, with a zero byte after each: neither a path nor an argument can hold one.
std::string serialize(const Settings& settings) {
  std::string bytes = to_ini(settings) + '\0';
  for (const LayerLine& layer : settings.model.layers) bytes += layer.origin + '\0';
  return bytes;
}

Settings deserialize_settings(std::string_view bytes) {
  const auto next_piece = [&] {
    const size_t end = bytes.find('\0');
    if (end == std::string_view::npos) throw Error(ExitCode::failure, "the settings from rank 0 are incomplete");
    const std::string_view piece = bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
    return piece;
  };
  Settings settings = config::Draft(next_piece(), "the settings from rank 0", "/").settings();
  for (LayerLine& layer : settings.model.layers) layer.origin = next_piece();
  return settings;
}

}  // namespace hpctrain
