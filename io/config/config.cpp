#include "io/config/config.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/config/consistency.hpp"
#include "io/config/keys.hpp"
#include "io/config/raw_config.hpp"
#include "io/config/reading.hpp"
#include "io/config/sweep/sweep.hpp"
#include "io/config/sweep/trials.hpp"
#include "io/config/syntax/spelling.hpp"

namespace hpctrain::config {

Configuration read_configuration(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  RawConfig raw_config = read_raw_config(file, overrides);
  if (!raw_config.swept().empty()) return expand_sweep(std::move(raw_config));
  Settings settings = raw_config.settings();
  check_consistency(settings, raw_config);
  for (const IdleKey& key : idle_keys(settings, raw_config)) log::warning(key.problem, key.advice);
  return {std::move(settings)};
}

Settings read_settings(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  return read_configuration(file, overrides).settings;
}

std::string to_ini(const Settings& settings, const std::function<bool(const Key&)>& is_wanted) {
  std::string text;
  std::string section;
  for (const Key* listed : keys_of(settings, settings)) {
    const Key& key = *listed;
    if (!is_wanted(key)) continue;
    if (key.section != section) text += fmt::format("{}[{}]\n", text.empty() ? "" : "\n", key.section);
    section = key.section;
    text += fmt::format("{} = {}\n", key.name, key.print(settings));
  }
  if (!settings.model.layers.empty()) text += fmt::format("\n[{}]\n", layers_section);
  for (const LayerLine& layer : settings.model.layers) {
    text += fmt::format("{} = {}\n", layer.name, spelled(layer.definition));
  }
  return text;
}

std::string to_ini(const Settings& settings) {
  return to_ini(settings, [](const Key& key) { return key.section != sweep_section; });
}

Settings settings_from_ini(const std::string& text, const std::string& origin) {
  RawConfig raw_config(text, origin, "/");
  // Weights do not record their training files.
  if (raw_config.source_of("data.train") == RawConfig::Source::nobody)
    raw_config.set({"data", "train", "unknown", origin, "/"});
  Settings settings = raw_config.settings();
  // Version 0.1.0 had none of these keys, and behaved as these values do.
  if (raw_config.source_of("data.conventions") == RawConfig::Source::nobody) {
    settings.data.conventions = Conventions::basic;
    settings.data.validation_split = ValidationSplit::spread;
    settings.data.classes.emplace();
  }
  return settings;
}

// The format is the INI text, each layer's origin and which scaling was stated, with a zero byte after each: neither a
// path nor an argument can hold one.
std::string serialize(const Settings& settings) {
  std::string bytes = to_ini(settings) + '\0';
  for (const LayerLine& layer : settings.model.layers) bytes += layer.origin + '\0';
  return bytes + fmt::format("{:d}{:d}", settings.data.states_input_scaling, settings.data.states_target_scaling) +
         '\0';
}

Settings deserialize_settings(std::string_view bytes) {
  const auto next_piece = [&] {
    const size_t end = bytes.find('\0');
    if (end == std::string_view::npos) throw Error(ExitCode::failure, "the settings from rank 0 are incomplete");
    const std::string_view piece = bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
    return piece;
  };
  Settings settings = RawConfig(next_piece(), "the settings from rank 0", "/").settings();
  for (LayerLine& layer : settings.model.layers) layer.origin = next_piece();
  const std::string_view stated = next_piece();
  settings.data.states_input_scaling = stated.starts_with('1');
  settings.data.states_target_scaling = stated.ends_with('1');
  return settings;
}

}  // namespace hpctrain::config
