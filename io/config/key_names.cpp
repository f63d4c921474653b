#include "io/config/key_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "core/text.hpp"
#include "io/config/keys.hpp"
#include "io/config/syntax/spelling.hpp"

namespace hpctrain::config {
namespace {

/// Drops the filler words that other trainers' keys have, as in `batch_size` and `num_epochs`.
std::string without_filler(const std::string& word) {
  std::vector<std::string> parts = split(word, '_');
  std::erase_if(parts, [](const std::string& part) { return part == "size" || part == "num" || part == "n"; });
  return join(parts, "_");
}

/// Returns the key that `word` most likely means, preferring those of `section`, or null if none is near.
const Key* likeliest_key(const std::string& section, const std::string& word) {
  std::vector<const Key*> keys;
  for (const Key& key : all_keys()) keys.push_back(&key);
  std::stable_partition(keys.begin(), keys.end(), [&](const Key* key) { return key->section == section; });
  // Other trainers also spell out what is short here: `learning_rate`, or `optimizer` for that section's `name`.
  std::string phrase = word;
  std::ranges::replace(phrase, '_', ' ');
  std::vector<std::string> names;
  for (const Key* key : keys) {
    const bool is_meaning = phrase != word && lower_case(key->meaning).starts_with(phrase);
    if (key->name == word || key->full_name() == word || key->full_name() == word + ".name" || is_meaning) return key;
    names.push_back(key->name);
  }
  const auto key_named = [&](const std::string& name) { return keys[std::ranges::find(names, name) - names.begin()]; };
  if (const auto name = nearest_name(without_filler(word), names)) return key_named(*name);
  // A key's first word, as in `warmup`, will do within its own section.
  std::erase_if(keys, [&](const Key* key) { return key->section != section || !key->name.starts_with(word + "_"); });
  return keys.size() == 1 ? keys.front() : nullptr;
}

[[noreturn]] void refuse_unknown_key(const Entry& entry) {
  const std::string shown = excerpt(entry.key);
  const Error plain(ExitCode::bad_config,
                    entry.section.empty()
                        ? fmt::format("{}: {} comes before any section heading", entry.origin, shown)
                        : fmt::format("{}: unknown key {} in [{}]", entry.origin, shown, entry.section),
                    "--help lists the keys.");
  const Key* meant = likeliest_key(entry.section, lower_case(shown));
  if (!meant) throw Error(plain);
  Entry corrected = entry;
  corrected.section = meant->section;
  corrected.key = meant->name;
  throw MisspeltKey(plain,
                    meant->name == lower_case(shown)
                        ? fmt::format("It belongs in [{}].", meant->section)
                        : fmt::format("Did you mean {} in [{}]?", meant->name, meant->section),
                    std::move(corrected));
}

void check_layer_name(const Entry& entry) {
  if (with_plain_blanks(entry.key).find_first_of(" ,:[]") != std::string::npos || spelled(entry.key) != entry.key) {
    refuse_at(entry.origin, fmt::format("`{}` cannot be the name of a layer", excerpt(entry.key)),
              "Use letters, digits, underscores and dots.");
  }
}

/// Spells a key NAME.KEY of [data] as the table does, but for the letter case of NAME.
void identify_section_key(Entry& entry) {
  const size_t dot = entry.key.rfind('.');
  const std::string name = entry.key.substr(0, dot), word = lower_case(entry.key.substr(dot + 1));
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const std::array<std::string_view, 4> taken{"input", "keys", "predictions", "source"};
  if (name.empty() || !std::ranges::all_of(name, is_plain) || std::ranges::count(taken, name) > 0) {
    refuse_at(entry.origin, fmt::format("`{}` cannot be the NAME of [data.NAME]", excerpt(name)),
              "Use letters, digits and underscores, and none of the words input, keys, predictions and source.");
  }
  entry.key = name + "." + word;
  if (find_key(entry.full_name()) != nullptr) return;
  std::vector<std::string> names;
  for (const Key& key : section_keys(name)) names.push_back(key.name);
  refuse_at(entry.origin, fmt::format("unknown key {} in [data.{}]", excerpt(word), name),
            fmt::format("{}Such a section takes {}.", did_you_mean(word, names), join(names, ", ")));
}

/// `section` is empty if the entry names none.
[[noreturn]] void refuse_unknown_swept_key(const Entry& entry, const std::string& section, const std::string& word) {
  const std::string nearest = nearest_name(section, section_names()).value_or(entry.section);
  std::string meant = fmt::format("{}.{}", nearest, excerpt(word));
  if (nearest != layers_section) {
    const Key* key = likeliest_key(nearest, lower_case(excerpt(word)));
    const bool would_work = key && (key->section == sweep_section || is_sweepable(key->section));
    meant = !would_work ? "" : key->section == sweep_section ? key->name : key->full_name();
  }
  refuse_at(entry.origin, fmt::format("unknown key {} in [sweep]", excerpt(entry.key)),
            (meant.empty() ? "" : "Did you mean " + meant + "? ") +
                "A key to vary is written SECTION.KEY. --help lists the keys.");
}

void identify_swept_key(Entry& entry) {
  Entry varied = varied_entry(entry);
  varied.section = lower_case(varied.section);
  if (varied.section == layers_section && !varied.key.empty()) {
    check_layer_name(varied);
  } else if (section_of(varied.full_name())) {
    identify_section_key(varied);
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
  } else if (section_of(entry.full_name())) {
    identify_section_key(entry);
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
