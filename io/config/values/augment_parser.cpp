#include <fmt/core.h>

#include <array>
#include <set>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {
namespace {

constexpr int64_t most_shift = 1 << 24;
constexpr std::string_view flip_letters = "DHW";

struct DistortionName {
  std::string_view name;
  double Distortions::*amount;
  double most;
  const char* example;
};

constexpr std::array distortion_names{
    DistortionName{"rotate", &Distortions::rotate, 180, "10"}, DistortionName{"zoom", &Distortions::zoom, 0.75, "0.1"},
    DistortionName{"gain", &Distortions::gain, 1, "0.1"}, DistortionName{"noise", &Distortions::noise, 1e9, "0.05"}};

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

double parse_amount(const Entry& entry, const DistortionName& kind, const std::string& number) {
  const double amount = parse_finite(number).value_or(-1);
  if (amount >= 0 && amount <= kind.most) return amount;
  entry.refuse(fmt::format("does not say how much {} to apply", kind.name),
               fmt::format("Write a number from 0 to {:g}, as in {}={}.", kind.most, kind.name, kind.example));
}

Augmentations parse_augmentations(const Entry& entry) {
  AugmentOptions options;
  Distortions distortions;
  if (is_word(entry, "none")) return {options, distortions};
  std::set<std::string> named;
  for (const std::string& item : augmentations_of(entry)) {
    const size_t equals = item.find('=');
    const std::string name = item.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : item.substr(equals + 1);
    const auto* distortion = std::ranges::find(distortion_names, name, &DistortionName::name);
    if (!named.insert(name).second && (name == "shift" || distortion != distortion_names.end()))
      entry.refuse(fmt::format("has {} twice", name), "Keep one.");
    if (name == "flip") {
      add_flips(entry, item == name ? "w" : value, options.flip);
    } else if (name == "shift") {
      options.shift = parse_shift(entry, value);
    } else if (item == "rot90") {
      options.rot90 = true;
    } else if (distortion != distortion_names.end()) {
      distortions.*distortion->amount = parse_amount(entry, *distortion, value);
    } else {
      entry.refuse(fmt::format("has the unknown augmentation {}", excerpt(item)),
                   "Write any of flip, flip=HW, rot90, shift=4, rotate=10, zoom=0.1, gain=0.1 and noise=0.05, with "
                   "commas between them and a point in each decimal.");
    }
  }
  return {options, distortions};
}

std::string print_augmentations(const Augmentations& all) {
  const auto& [options, distortions] = all;
  std::string flipped;
  for (int axis = 0; axis < 3; ++axis) {
    if (options.flip[axis] != 0) flipped += flip_letters[axis];
  }
  std::vector<std::string> items;
  if (!flipped.empty()) items.push_back("flip=" + flipped);
  if (options.rot90) items.emplace_back("rot90");
  if (options.shift > 0) items.push_back(fmt::format("shift={}", options.shift));
  for (const DistortionName& kind : distortion_names) {
    if (distortions.*kind.amount > 0) items.push_back(fmt::format("{}={}", kind.name, distortions.*kind.amount));
  }
  return items.empty() ? "none" : join(items, ", ");
}

}  // namespace

ValueParser<Augmentations> augmentations() {
  return {"any of flip, flip=AXES, rot90, shift=N, rotate=DEGREES, zoom=Z, gain=G and noise=S", parse_augmentations,
          print_augmentations};
}

}  // namespace hpctrain::config
