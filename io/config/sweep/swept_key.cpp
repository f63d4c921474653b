#include "io/config/sweep/swept_key.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/config/key_names.hpp"
#include "io/config/keys.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/values.hpp"

namespace hpctrain::config {
namespace {

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

Entry with_value(const Entry& line, std::string_view value) {
  Entry entry = varied_entry(line);
  entry.value = value;
  return entry;
}

Choice choice_of(const Entry& entry) {
  const Key* const key = find_key(entry.full_name());
  if (key == nullptr) {
    const std::string definition = layer_of(entry).definition;
    if (holds(definition, "|")) entry.refuse("is more than one layer", "Write one definition.");
    return {entry, spelled(definition)};
  }
  Settings settings{};
  key->parse(entry, settings);
  return {entry, key->print(settings)};
}

/// Whether `value` can be a single value of the line's key.
bool takes(const Entry& line, std::string_view value) {
  try {
    const Choice choice = choice_of(with_value(line, value));
    if (choice.entry.section != layers_section) return true;
    // Only the model can check a layer fully, but a layer starts with a kind, and has commas only in `from=a,b`.
    const std::string text = lower_case(choice.text);
    return text[0] >= 'a' && text[0] <= 'z' && (!holds(text, ",") || holds(text, "from"));
  } catch (const Error&) {
    return false;
  }
}

/// Returns the value without its quotes and with variables expanded, unless it is a list of quoted items.
std::string plain_text(const Entry& entry) { return unquoted(entry.value) ? text_of(entry) : entry.value; }

/// Returns the `name` of `name(...)` in lower case, or an empty string if the value has another form.
std::string function_name(const Entry& entry) {
  const std::string text = lower_case(trim_blanks(plain_text(entry)));
  const size_t bracket = text.find_first_of("([");
  return bracket == std::string::npos ? "" : std::string(trim_blanks(std::string_view(text).substr(0, bracket)));
}

Numbers numbers_of(const Entry& line) {
  const Key* const key = find_key(line.key);
  return key == nullptr ? Numbers::none : key->numbers;
}

/// Whether the value looks like a distribution, even a malformed one.
bool is_meant_as_distribution(const Entry& line, std::string_view value) {
  const Entry entry = with_value(line, value);
  const std::string name = function_name(entry);
  if (numbers_of(line) != Numbers::none) return !name.empty();
  if (entry.section == layers_section) return name.ends_with("uniform");
  return (name == "uniform" || name == "loguniform") && trim_blanks(plain_text(entry)).ends_with(')');
}

std::optional<WideInteger> parse_wide_integer(std::string_view text) {
  uint64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc()) return value;
  return parse_integer(text);
}

template <typename T>
Ends<T> checked_ends(const Entry& line, bool logarithmic, std::optional<T> low, std::optional<T> high) {
  if (!low || !high)
    line.refuse("has an end that is no number", "Write two numbers, or values with bars between them.");
  if (*low >= *high) line.refuse("has no range to draw from", "Write the lower end first, and a higher one after it.");
  if (logarithmic && *low <= 0) {
    line.refuse("has an end that is not above 0", "Write a small positive number there, or use uniform.");
  }
  return {*low, *high};
}

Distribution distribution_of(const Entry& line) {
  const Numbers numbers = numbers_of(line);
  if (numbers == Numbers::none) {
    line.refuse(fmt::format("draws numbers, but the value of {} is no single number", line.key),
                "Write out the values to try, with bars between them.");
  }
  const std::string name = function_name(line);
  if (name != "uniform" && name != "loguniform") {
    line.refuse("is no known distribution", "Write uniform(a, b), loguniform(a, b), or values with bars between them.");
  }
  const std::string text(trim_blanks(plain_text(line)));
  const size_t open = text.find('(');
  const bool enclosed = open != std::string::npos && text.ends_with(')');
  const auto ends = list_items(enclosed ? std::string_view(text).substr(open + 1, text.size() - open - 2) : "");
  if (ends.size() != 2 || ends[0].empty()) {
    line.refuse("does not give two ends", fmt::format("Write {}(a, b), with a point for decimals.", name));
  }
  const std::string low = choice_of(with_value(line, ends[0])).text;
  const std::string high = choice_of(with_value(line, ends[1])).text;
  const bool logarithmic = name == "loguniform";
  if (numbers == Numbers::real) {
    return {logarithmic, checked_ends(line, logarithmic, parse_finite(low), parse_finite(high))};
  }
  return {logarithmic, checked_ends(line, logarithmic, parse_wide_integer(low), parse_wide_integer(high))};
}

/// This is called for a line that is not a valid single value of its key.
void refuse_if_bars_were_meant(const Entry& line) {
  const Entry whole = varied_entry(line);
  const bool listed = whole.section == layers_section || holds(whole.value, ",");
  const std::vector<std::string> words = listed ? words_of(whole) : blank_separated_words_of(whole);
  if (words.size() < 2 || !std::ranges::all_of(words, [&](const auto& word) { return takes(line, word); })) return;
  line.refuse("has no bars between its values",
              fmt::format("Write {}.{}", excerpt(join(words, " | ")),
                          listed && numbers_of(line) == Numbers::real ? " Decimals take a point, not a comma." : ""));
}

std::vector<Choice> choices_of(const Entry& line, const std::vector<std::string_view>& values) {
  std::vector<Choice> choices;
  for (const std::string_view value : values) {
    if (is_meant_as_distribution(line, value)) {
      line.refuse("has a distribution between bars",
                  "Write either one distribution, or values with bars between them.");
    }
    choices.push_back(choice_of(with_value(line, value)));
  }
  return choices;
}

std::vector<std::string_view> values_between_bars(const Entry& line, std::string_view text) {
  std::vector<std::string_view> values = alternatives(text);
  if (std::ranges::any_of(values, [](std::string_view value) { return unquoted(value) == ""; })) {
    line.refuse("has an empty value", "Fill it in, or take out its bar. The default must be written out too.");
  }
  return values;
}

}  // namespace

SweptKey read_swept_key(const RawConfig::Swept& swept) {
  const Entry& line = swept.line;
  if (swept.pin) return {line, {choice_of(*swept.pin)}};
  const std::vector<std::string_view> values = values_between_bars(line, line.value);
  if (values.size() > 1) return {line, choices_of(line, values)};
  if (is_meant_as_distribution(line, line.value)) return {line, {}, distribution_of(line)};
  if (takes(line, line.value)) return {line, choices_of(line, values)};
  // Quotes may go round all the values, and a variable may hold them all.
  const std::string inside = plain_text(line);
  if (holds(inside, "|")) return {line, choices_of(line, values_between_bars(line, inside))};
  refuse_if_bars_were_meant(line);
  return {line, choices_of(line, values)};
}

std::string SweptKey::resolved() const {
  if (distribution) {
    const char* const name = distribution->logarithmic ? "loguniform" : "uniform";
    return std::visit([&](auto ends) { return fmt::format("{}({}, {})", name, ends.low, ends.high); },
                      distribution->ends);
  }
  std::vector<std::string> texts(choices.size());
  std::ranges::transform(choices, texts.begin(), as_alternative, &Choice::text);
  return join(texts, " | ");
}

}  // namespace hpctrain::config
