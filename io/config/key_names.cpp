#include "io/config/key_names.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/config/keys.hpp"
#include "io/config/spelling.hpp"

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

void check_layer_name(const Entry& entry) {
  if (with_plain_blanks(entry.key).find_first_of(" ,:[]") != std::string::npos || spelled(entry.key) != entry.key) {
    refuse_at(entry.origin, fmt::format("`{}` cannot be the name of a layer", excerpt(entry.key)),
              "Use letters, digits, underscores and dots.");
  }
}

/// `section` is empty if the entry names none.
[[noreturn]] void refuse_unknown_swept_key(const Entry& entry, const std::string& section, const std::string& word) {
  const std::string nearest = section.empty() ? entry.section : nearest_name(excerpt(section), section_names());
  std::string meant = fmt::format("{}.{}", nearest, excerpt(word));
  if (nearest != layers_section) {
    const Key& key = likeliest_key(nearest, lower_case(excerpt(word)));
    meant = key.section == sweep_section ? key.name : key.full_name();
  }
  refuse_at(entry.origin, fmt::format("unknown key {} in [sweep]", excerpt(entry.key)),
            fmt::format("Did you mean {}? A key to vary is written SECTION.KEY. --help lists the keys.", meant));
}

void identify_swept_key(Entry& entry) {
  Entry varied = varied_entry(entry);
  varied.section = lower_case(varied.section);
  if (varied.section == layers_section && !varied.key.empty()) {
    check_layer_name(varied);
  } else if (find_key(lower_case(varied.full_name())) != nullptr) {
    varied.key = lower_case(varied.key);
  } else {
    refuse_unknown_swept_key(entry, varied.section, varied.key);
  }
  if (!is_sweepable(varied.section)) {
    refuse_at(entry.origin, fmt::format("{} cannot be swept: all trials share it", varied.full_name()),
              fmt::format("Give it one value, as {} under [{}].", varied.key, varied.section));
  }
  entry.key = varied.full_name();
}

}  // namespace

void identify_key(Entry& entry) {
  if (entry.section == layers_section) {
    check_layer_name(entry);
  } else if (find_key(lower_case(entry.full_name())) != nullptr) {
    entry.key = lower_case(entry.key);
  } else if (entry.section == sweep_section) {
    identify_swept_key(entry);
  } else {
    refuse_unknown_key(entry);
  }
}

bool is_swept(const Entry& entry) { return entry.section == sweep_section && entry.key.find('.') != std::string::npos; }

Entry varied_entry(Entry swept) {
  const size_t dot = swept.key.find('.');
  swept.section = dot == std::string::npos ? "" : swept.key.substr(0, dot);
  swept.key.erase(0, dot + 1);
  return swept;
}

}  // namespace hpctrain::config
