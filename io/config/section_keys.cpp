#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "io/config/key_row.hpp"

namespace hpctrain::config {
namespace {

/// A section that some settings lack has the defaults.
const DataSection& section_in(const Settings& settings, const std::string& name) {
  static const DataSection defaults;
  const auto found = settings.data.sections.find(name);
  return found == settings.data.sections.end() ? defaults : found->second;
}

DataSection& section_in(Settings& settings, const std::string& name) { return settings.data.sections[name]; }

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a chain of member names
#define FIELD(member) \
  [name](auto& settings) -> auto& { return section_in(settings, name).member; }
// NOLINTEND(bugprone-macro-parentheses)

std::vector<Key> make_section_keys(const std::string& name) {
  using enum Resume;
  const std::string prefix = "data." + name + ".";
  const ValueParser<std::vector<double>> numbers = reals(any_number), divisors = reals(not_zero);
  const char* as_in_data = "As in [data].";
  return {
      row(prefix + "input", "none", fixed, FIELD(input), optional("none", selections()),
          "A further input, which layers read as `from=NAME`."),
      row(prefix + "target", "none", fixed, FIELD(target), optional("none", selections()),
          "Or else a further target, for the layer called NAME."),
      row(prefix + "loss", "same", fixed, FIELD(loss), optional("same", loss_sum()),
          "Loss of that target, which is added to the others. `same` is the sum of `train.loss`, without its options."),
      row(prefix + "normalize", "auto", fixed, FIELD(normalize), optional("auto", normalizations()),
          "As in [data]. `auto` is `channels` if that is, and else `none`."),
      row(prefix + "input_axes", "auto", fixed, FIELD(input_axes), optional("auto", axis_letters()), as_in_data),
      row(prefix + "target_axes", "auto", fixed, FIELD(target_axes), optional("auto", axis_letters()), as_in_data),
      row(prefix + "channels", "all", fixed, FIELD(channels), possibly_empty("all", integers(0, most_channels)),
          as_in_data),
      row(prefix + "fill", "none", fixed, FIELD(fill), fills(), as_in_data),
      row(prefix + "classes", "labels", fixed, FIELD(classes),
          possibly_empty("labels", integers(-most_label, most_label)), as_in_data),
      row(prefix + "scale", "1", fixed, FIELD(transform.scale), real(any_number), as_in_data),
      row(prefix + "transform", "none", fixed, FIELD(transform.function), input_functions(), as_in_data),
      row(prefix + "mean", "0", fixed, FIELD(transform.mean), numbers, as_in_data),
      row(prefix + "std", "1", fixed, FIELD(transform.std), divisors, as_in_data),
      row(prefix + "target_mean", "0", fixed, FIELD(target_mean), numbers, as_in_data),
      row(prefix + "target_std", "1", fixed, FIELD(target_std), divisors, as_in_data)};
}

#undef FIELD

}  // namespace

const std::vector<Key>& section_keys(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::vector<Key>> made;
  const std::lock_guard lock(mutex);
  if (!made.contains(name)) made[name] = make_section_keys(name);
  return made.at(name);
}

std::vector<const Key*> keys_of(const Settings& one, const Settings& other) {
  std::set<std::string> names;
  for (const Settings* settings : {&one, &other}) {
    for (const auto& [name, section] : settings->data.sections) names.insert(name);
  }
  std::vector<const Key*> keys;
  for (const Key& key : all_keys()) {
    for (; key.section != "data" && !names.empty(); names.erase(names.begin())) {
      for (const Key& named : section_keys(*names.begin())) keys.push_back(&named);
    }
    keys.push_back(&key);
  }
  return keys;
}

std::optional<std::string> section_of(std::string_view full_name) {
  constexpr std::string_view prefix = "data.";
  const size_t dot = full_name.rfind('.');
  if (!full_name.starts_with(prefix) || dot < prefix.size()) return std::nullopt;
  return std::string(full_name.substr(prefix.size(), dot - prefix.size()));
}

}  // namespace hpctrain::config
