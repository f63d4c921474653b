#include <fmt/core.h>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {
namespace {

constexpr int64_t most_shift = 1 << 24;
constexpr std::string_view flip_letters = "DHW";

/// Returns the augmentations in lower case. Blanks separate them as commas do, except beside `=`.
std::vector<std::string> augmentations_of(const Entry& entry) {
  std::vector<std::string> items;
  for (const std::string& word : blank_separated_words_of(entry)) {
    if (items.empty() || !(items.back().ends_with('=') || word.starts_with('='))) items.emplace_back();
    items.back() += lower_case(word);
  }
  return items;
}

void add_flips(const Entry& entry, const std::string& letters, Extent& flip) {
  const std::string known = lower_case(flip_letters);
  if (letters.empty() || letters.find_first_not_of(known) != std::string::npos) {
    entry.refuse("does not name the axes to flip", "Write flip for W alone, or letters from DHW, as in flip=HW.");
  }
  for (const char letter : letters) flip[static_cast<int>(known.find(letter))] = 1;
}

int64_t parse_shift(const Entry& entry, const std::string& number) {
  const int64_t shift = parse_integer(number).value_or(-1);
  if (shift >= 0 && shift <= most_shift) return shift;
  entry.refuse("does not say how far to shift",
               fmt::format("Write a whole number of positions from 0 to {}, as in shift=4.", most_shift));
}

AugmentOptions parse_augmentations(const Entry& entry) {
  AugmentOptions options;
  if (is_word(entry, "none")) return options;
  bool shifted = false;
  for (const std::string& item : augmentations_of(entry)) {
    const size_t equals = item.find('=');
    const std::string name = item.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : item.substr(equals + 1);
    if (name == "flip") {
      add_flips(entry, item == name ? "w" : value, options.flip);
    } else if (name == "shift") {
      if (shifted) entry.refuse("has shift twice", "Keep one. It applies to every spatial axis.");
      shifted = true;
      options.shift = parse_shift(entry, value);
    } else if (item == "rot90") {
      options.rot90 = true;
    } else {
      entry.refuse(fmt::format("has the unknown augmentation {}", excerpt(item)),
                   "Write any of flip, flip=HW, rot90 and shift=4, with commas between them.");
    }
  }
  return options;
}

std::string print_augmentations(const AugmentOptions& options) {
  std::string flipped;
  for (int axis = 0; axis < 3; ++axis) {
    if (options.flip[axis] != 0) flipped += flip_letters[axis];
  }
  std::vector<std::string> items;
  if (!flipped.empty()) items.push_back("flip=" + flipped);
  if (options.rot90) items.emplace_back("rot90");
  if (options.shift > 0) items.push_back(fmt::format("shift={}", options.shift));
  return items.empty() ? "none" : join(items, ", ");
}

}  // namespace

ValueParser<AugmentOptions> augmentations() {
  return {"any of flip, flip=AXES, rot90 and shift=N", parse_augmentations, print_augmentations};
}

}  // namespace hpctrain::config
