#include "io/config/draft.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/config/keys.hpp"
#include "io/config/spelling.hpp"
#include "io/config/values.hpp"

namespace hpctrain::config {
namespace {

/// The key that `word` most likely means, preferring those of `section`.
const Key& likeliest_key(const std::string& section, const std::string& word) {
  std::vector<const Key*> keys;
  for (const Key& key : all_keys()) keys.push_back(&key);
  std::stable_partition(keys.begin(), keys.end(), [&](const Key* key) { return key->section == section; });

  // Other trainers spell out what is short here: `learning_rate`, or `optimizer` for that section's `name`.
  std::string phrase = word;
  std::ranges::replace(phrase, '_', ' ');
  std::vector<std::string> names;
  for (const Key* key : keys) {
    const bool is_meaning = phrase != word && lower_case(key->meaning).starts_with(phrase);
    if (key->name == word || key->full_name() == word || key->full_name() == word + ".name" || is_meaning) return *key;
    names.push_back(key->name);
  }
  return *keys[std::ranges::find(names, nearest_name(word, names)) - names.begin()];
}

[[noreturn]] void refuse_unknown_key(const Entry& entry) {
  const std::string shown = excerpt(entry.key);
  const Key& likeliest = likeliest_key(entry.section, lower_case(shown));
  std::string advice = fmt::format("Did you mean {} in [{}]?", likeliest.name, likeliest.section);
  if (likeliest.name == lower_case(shown)) advice = fmt::format("It belongs in [{}].", likeliest.section);
  if (entry.section.empty()) refuse_at(entry.origin, fmt::format("{} comes before any section heading", shown), advice);
  refuse_at(entry.origin, fmt::format("unknown key {} in [{}]", shown, entry.section),
            advice + " --help lists the keys.");
}

/// Puts the entry's key in lower case, and gives its full name.
std::string identify_key(Entry& entry, const std::map<std::string, Entry>& known) {
  std::string name = entry.section + "." + lower_case(entry.key);
  if (!known.contains(name)) refuse_unknown_key(entry);
  entry.key = lower_case(entry.key);
  return name;
}

void check_layer_name(const Entry& entry) {
  if (with_plain_blanks(entry.key).find_first_of(" ,:[]") != std::string::npos || spelled(entry.key) != entry.key) {
    refuse_at(entry.origin, fmt::format("`{}` cannot be the name of a layer", excerpt(entry.key)),
              "Use letters, digits, underscores and dots.");
  }
}

[[noreturn]] void refuse_repeat(const Entry& entry, const Entry& first) {
  refuse_at(entry.origin,
            fmt::format("{}.{} is repeated; it is first set at {}", entry.section, entry.key, first.origin),
            entry.section == layers_section ? "Give each layer a name of its own." : "Keep one of the two lines.");
}

}  // namespace

Draft::Draft(std::string_view text, const std::filesystem::path& file, const std::filesystem::path& folder) {
  for (const Key& key : all_keys()) {
    std::string value = key.fallback;
    if (const size_t mark = value.find(stem_mark); mark != std::string::npos) {
      value = spelled(value.replace(mark, stem_mark.size(), file.stem().string()));
    }
    defaults_[key.full_name()] = {key.section, key.name, value, file.string(), folder};
  }
  for (Entry& entry : parse_ini(text, file.string(), folder, section_names())) add_from_file(std::move(entry));
}

void Draft::add_from_file(Entry entry) {
  if (entry.section != layers_section) {
    const std::string name = identify_key(entry, defaults_);
    if (given_.contains(name)) refuse_repeat(entry, given_.at(name));
    given_[name] = std::move(entry);
    return;
  }
  check_layer_name(entry);
  const auto first = std::ranges::find(layers_, entry.key, &Entry::key);
  if (first != layers_.end()) refuse_repeat(entry, *first);
  if (is_unset(entry)) {
    refuse_at(entry.origin, fmt::format("layer {} has no definition", entry.key), "Write its kind, as in `linear 10`.");
  }
  layers_.push_back(std::move(entry));
}

void Draft::override_with(Entry entry) {
  if (entry.section != layers_section) {
    const std::string name = identify_key(entry, defaults_);
    given_[name] = std::move(entry);
    return;
  }
  check_layer_name(entry);
  const auto layer = std::ranges::find(layers_, entry.key, &Entry::key);
  if (!is_unset(entry)) {
    (layer == layers_.end() ? layers_.emplace_back() : *layer) = std::move(entry);
  } else if (layer != layers_.end()) {
    layers_.erase(layer);
  } else {
    refuse_at(entry.origin, fmt::format("there is no layer {} to take out", entry.key),
              "Give a name from [layers], in the same letter case.");
  }
}

const Entry& Draft::entry(const std::string& name) const {
  const auto given = given_.find(name);
  return given == given_.end() || is_unset(given->second) ? defaults_.at(name) : given->second;
}

Settings Draft::settings() const {
  Settings settings;
  for (const Key& key : all_keys()) {
    const Entry& chosen = entry(key.full_name());
    if (is_unset(chosen)) {
      refuse_at(chosen.origin, fmt::format("{} is required", key.full_name()),
                fmt::format("Under [{}], set {} to {}.", key.section, key.name, key.accepts));
    }
    key.parse(chosen, settings);
  }
  for (const Entry& layer : layers_) {
    settings.model.layers.push_back({layer.key, std::string(trim(with_plain_blanks(text_of(layer)))), layer.origin});
  }
  return settings;
}

}  // namespace hpctrain::config
