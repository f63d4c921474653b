#include "io/config/raw_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/config/key_names.hpp"
#include "io/config/keys.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/values.hpp"

namespace hpctrain::config {
namespace {

[[noreturn]] void refuse_repeat(const Entry& entry, const Entry& first) {
  refuse_at(entry.origin, fmt::format("{} is repeated; it is first set at {}", entry.full_name(), first.origin),
            entry.section == layers_section ? "Give each layer a name of its own." : "Keep one of the two lines.");
}

void require_layer(const Entry& varied, const std::map<size_t, Entry>& layers) {
  std::vector<std::string> names;
  for (const auto& [place, layer] : layers) {
    if (layer.key == varied.key) return;
    names.push_back(layer.key);
  }
  const std::optional<std::string> meant = nearest_name(varied.key, names);
  const std::string guess = meant ? fmt::format("Did you mean layers.{}? ", *meant) : "";
  refuse_at(varied.origin, fmt::format("there is no layer {} to sweep", excerpt(varied.key)),
            guess + "A swept layer also needs a line under [layers], which gives its place.");
}

}  // namespace

RawConfig::RawConfig(std::string_view text, const std::filesystem::path& file, const std::filesystem::path& folder,
                     const Entry* correction) {
  for (const Key& key : all_keys()) {
    std::string value = key.fallback;
    if (const size_t mark = value.find(stem_mark); mark != std::string::npos) {
      value = spelled(value.replace(mark, stem_mark.size(), file.stem().string()));
    }
    defaults_[key.full_name()] = {key.section, key.name, value, file.string(), folder};
  }
  for (Entry& entry : parse_ini(text, file.string(), folder, section_names())) {
    if (correction && correction->origin == entry.origin) entry = *correction;
    add_from_file(std::move(entry));
  }
  std::erase_if(swept_, [](const Swept& swept) { return is_unset(swept.line); });
}

void RawConfig::note_section(const Entry& entry) {
  const std::optional<std::string> name = section_of(is_swept(entry) ? entry.key : entry.full_name());
  if (!name || !sections_.emplace(*name, entry.origin).second) return;
  for (const Key& key : section_keys(*name))
    defaults_[key.full_name()] = {key.section, key.name, key.fallback, entry.origin, entry.folder};
}

std::string RawConfig::origin_of_section(const std::string& name) const { return sections_.at(name); }

void RawConfig::add_from_file(Entry entry) {
  identify_key(entry);
  note_section(entry);
  if (is_swept(entry)) {
    if (const auto first = find_swept(entry.key); first != swept_.end()) refuse_repeat(entry, first->line);
    swept_.push_back({std::move(entry)});
    return;
  }
  if (entry.section != layers_section) {
    if (const auto first = given_.find(entry.full_name()); first != given_.end()) refuse_repeat(entry, first->second);
  } else if (const auto first = layer_places_.find(entry.key); first != layer_places_.end()) {
    refuse_repeat(entry, layers_.at(first->second));
  } else if (is_unset(entry)) {
    refuse_at(entry.origin, fmt::format("layer {} has no definition", entry.key), "Write its kind, as in `linear 10`.");
  }
  if (!is_unset(entry)) sources_[entry.full_name()] = Source::file;
  set(std::move(entry));
}

void RawConfig::override_with(Entry entry) {
  identify_key(entry);
  note_section(entry);
  if (!is_swept(entry)) sources_[entry.full_name()] = Source::override;
  if (is_swept(entry)) {
    override_line(std::move(entry));
  } else if (const auto swept = find_swept(entry.full_name()); swept == swept_.end()) {
    set(std::move(entry));
  } else if (entry.section == layers_section && is_unset(entry)) {
    set(std::move(entry));
    stop_sweeping(swept);
  } else {
    swept->pin = is_unset(entry) ? default_of(entry.full_name()) : entry;
  }
}

void RawConfig::override_line(Entry line) {
  const auto swept = find_swept(line.key);
  if (!is_unset(line)) {
    (swept == swept_.end() ? swept_.emplace_back() : *swept) = Swept{std::move(line)};
  } else if (swept != swept_.end()) {
    if (const std::optional<Entry>& pin = swept->pin) set(*pin);
    stop_sweeping(swept);
  }
}

std::vector<RawConfig::Swept>::iterator RawConfig::find_swept(const std::string& name) {
  return std::ranges::find_if(swept_, [&](const Swept& swept) { return swept.line.key == name; });
}

void RawConfig::stop_sweeping(std::vector<Swept>::iterator swept) {
  swept_.erase(swept);
  swept_key_removed_ = true;
}

void RawConfig::settle_sweep() {
  for (const Swept& swept : swept_) {
    const Entry varied = varied_entry(swept.line);
    if (varied.section == layers_section) require_layer(varied, layers_);
  }
  if (!swept_.empty()) return;
  for (const auto& [name, entry] : given_) {
    if (entry.section != sweep_section || is_unset(entry) || swept_key_removed_) continue;
    entry.refuse("is given, but [sweep] has nothing to vary",
                 "Add a line such as `optimizer.lr = 0.1 | 0.01` under [sweep], or take the section out.");
  }
  std::erase_if(given_, [](const auto& given) { return given.second.section == sweep_section; });
}

void RawConfig::set(Entry entry) {
  if (entry.section != layers_section) {
    note_section(entry);
    const std::string name = entry.full_name();
    given_[name] = std::move(entry);
    return;
  }
  if (!is_unset(entry)) {
    const size_t end = layers_.empty() ? 0 : layers_.rbegin()->first + 1;
    const size_t place = layer_places_.try_emplace(entry.key, end).first->second;
    layers_[place] = std::move(entry);
  } else if (const auto place = layer_places_.extract(entry.key)) {
    layers_.erase(place.mapped());
  } else {
    refuse_at(entry.origin, fmt::format("there is no layer {} to take out", entry.key),
              "Give a name from [layers], in the same letter case.");
  }
}

const Entry& RawConfig::default_of(const std::string& name) const {
  const Entry& fallback = defaults_.at(name);
  if (!is_unset(fallback)) return fallback;
  refuse_at(fallback.origin, fmt::format("{} is required", name),
            fmt::format("Under [{}], set {} to {}.", fallback.section, fallback.key, find_key(name)->accepts));
}

const Entry& RawConfig::entry(const std::string& name) const {
  const auto given = given_.find(name);
  return given == given_.end() || is_unset(given->second) ? default_of(name) : given->second;
}

RawConfig::Source RawConfig::source_of(const std::string& name) const {
  const auto found = sources_.find(name);
  if (found != sources_.end() && found->second == Source::override) return Source::override;
  if (std::ranges::any_of(swept_, [&](const Swept& swept) { return swept.line.key == name; })) return Source::sweep;
  return found == sources_.end() ? Source::nobody : found->second;
}

Settings RawConfig::settings() const {
  Settings settings;
  for (const auto& [name, origin] : sections_) settings.data.sections[name] = {};
  for (const Key* key : keys_of(settings, settings)) key->parse(entry(key->full_name()), settings);
  for (const auto& [place, layer] : layers_) settings.model.layers.push_back(layer_of(layer));
  const bool normalizes = settings.data.normalize != Normalize::none;
  const auto states = [this](const char* name) { return source_of(name) != Source::nobody; };
  settings.data.states_input_scaling =
      states("data.scale") || states("data.transform") || states("data.mean") || states("data.std") || normalizes;
  settings.data.states_target_scaling =
      states("data.target_mean") || states("data.target_std") || settings.data.normalize == Normalize::channels;
  return settings;
}

}  // namespace hpctrain::config
