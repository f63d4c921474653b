#include "models/ir/layer_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace hpctrain::models {
namespace {

// The libraries take sizes as 32-bit integers.
constexpr int64_t largest_size = (int64_t{1} << 31) - 1;

// Blanks separate words, except around `=` and `,`. Quotes carry no meaning.
std::vector<std::string> split_words(const std::string& definition) {
  std::vector<std::string> words;
  bool after_blank = true;
  for (const char letter : definition) {
    if (letter == '"' || letter == '\'') continue;
    if (letter == ' ' || letter == '\t') {
      after_blank = true;
      continue;
    }
    const auto binds = [](char mark) { return mark == '=' || mark == ','; };
    if (words.empty() || (after_blank && !binds(letter) && !binds(words.back().back()))) words.emplace_back();
    words.back() += letter;
    after_blank = false;
  }
  return words;
}

std::optional<int64_t> parse_size(std::string_view text, int64_t least) {
  const auto value = parse_integer(text);
  return value && *value >= least && *value <= largest_size ? value : std::nullopt;
}

std::optional<Extent> parse_sizes(const std::string& text, int rank, int64_t least) {
  const std::vector<std::string> pieces = split(lower_case(text), 'x');
  if (pieces.size() != 1 && std::ssize(pieces) != rank) return std::nullopt;
  Extent extent{least, least, least};
  for (int axis = 3 - rank; axis < 3; ++axis) {
    const auto value = parse_size(pieces[pieces.size() == 1 ? 0 : axis - 3 + rank], least);
    if (!value) return std::nullopt;
    extent[axis] = *value;
  }
  return extent;
}

std::string sizes_wanted(int rank, int64_t least) {
  return fmt::format("a whole number from {}, or one for each axis of this {}-D input with x between", least, rank);
}

std::optional<Borders> parse_borders(const std::string& text, int rank) {
  std::vector<std::string> before, after;
  for (const std::string& piece : split(lower_case(text), 'x')) {
    const size_t colon = piece.find(':');
    before.push_back(piece.substr(0, colon));
    after.push_back(piece.substr(colon + 1));
  }
  const auto first = parse_sizes(join(before, "x"), rank, 0), second = parse_sizes(join(after, "x"), rank, 0);
  return first && second ? std::optional(Borders{*first, *second}) : std::nullopt;
}

std::string borders_wanted(int rank) { return sizes_wanted(rank, 0) + ", or for the two ends a pair such as 2:3"; }

std::string real_wanted(double least, double most) {
  return fmt::format("a number from {} to {}, with a point for decimals", least, most);
}

}  // namespace

LayerSpec::LayerSpec(std::string name, const std::string& definition, Graph& graph)
    : name_(std::move(name)), graph_(graph) {
  constexpr auto form = "Write it as KIND [NUMBER] [option=value ...], for example: conv 32 kernel=3 padding=1";
  for (const std::string& word : split_words(definition)) {
    const size_t equals = word.find('=');
    if (kind_.empty()) {
      kind_ = lower_case(word);
    } else if (equals != std::string::npos) {
      const std::string key = lower_case(word.substr(0, equals));
      if (equals + 1 == word.size()) throw TypeError(fmt::format("gives no value for {}", key), form);
      if (!options_.emplace(key, word.substr(equals + 1)).second) {
        throw TypeError(fmt::format("gives {} twice", key), "Remove one of them.");
      }
    } else if (!number_) {
      number_ = word;
    } else {
      throw TypeError(fmt::format("has a stray '{}'", word), form);
    }
  }
  if (kind_.empty()) throw TypeError("is empty", form);
}

Value LayerSpec::input() const {
  if (inputs.size() == 1) return inputs.front();
  throw TypeError(fmt::format("is a {}, which reads one layer and not {}", kind_, inputs.size()),
                  "Join them first, with add or concat.");
}

Shape LayerSpec::spatial_input_shape() const {
  const Shape shape = input_shape();
  if (shape.rank > 0) return shape;
  throw TypeError(fmt::format("is a {}, but its input is a plain vector of {} values", kind_, shape.channels),
                  "Put it before any linear layer. If the data does have spatial axes, set data.input_axes.");
}

std::optional<Extent> LayerSpec::take_extent_to_match(const TypeError& ambiguous) {
  const Value like = inputs.size() == 2 ? inputs.back() : Value{};
  if (like) inputs.pop_back();
  spatial_input_shape();
  if (std::ranges::count(std::array{static_cast<bool>(like), option("size").has_value(), has_number()}, true) != 1)
    throw TypeError(ambiguous);
  return like ? std::optional(sample_shape(graph_.type(like)).extent) : std::nullopt;
}

const Values& LayerSpec::several_inputs(const char* verb) const {
  if (inputs.size() >= 2) return inputs;
  throw TypeError(fmt::format("has nothing to {}", verb),
                  fmt::format("Name two or more layers, as in: {} from=a,b", kind_));
}

Value LayerSpec::add_tensor(TensorSpec spec, Axes axes) {
  spec.name = spec.name.empty() ? name_ : name_ + "." + spec.name;
  if (axes.empty()) {
    for (const int64_t size : spec.shape) axes.push_back({size});
  }
  return graph_.add_tensor(std::move(spec), std::move(axes));
}

Axes LayerSpec::channel_axes(int64_t count) const {
  Axes axes(graph_.type(input()).axes.size());
  axes[1] = {count};
  return axes;
}

int64_t LayerSpec::count(const std::string& meaning) {
  number_read_ = true;
  if (const auto value = parse_size(number_.value_or(""), 1)) return *value;
  throw bad_number("number of " + meaning,
                   fmt::format("a whole number from 1 to {}, as in: {} 32", largest_size, kind_));
}

double LayerSpec::real_number(const std::string& meaning, double least, double most) {
  number_read_ = true;
  const auto value = parse_finite(number_.value_or(""));
  if (value && *value >= least && *value <= most) return *value;
  throw bad_number(meaning, fmt::format("{}, as in: {} 0.5", real_wanted(least, most), kind_));
}

Extent LayerSpec::size_number(const std::string& meaning, int rank) {
  number_read_ = true;
  if (const auto extent = parse_sizes(number_.value_or(""), rank, 1)) return *extent;
  throw bad_number(meaning, fmt::format("{}, as in: {} 2", sizes_wanted(rank, 1), kind_));
}

Borders LayerSpec::border_number(const std::string& meaning, int rank) {
  number_read_ = true;
  if (const auto borders = parse_borders(number_.value_or(""), rank)) return *borders;
  throw bad_number(meaning, borders_wanted(rank));
}

std::optional<std::string> LayerSpec::option(const std::string& name) {
  if (std::ranges::count(asked_, name) == 0) asked_.push_back(name);
  const auto found = options_.find(name);
  return found == options_.end() ? std::nullopt : std::optional(found->second);
}

int64_t LayerSpec::integer(const std::string& name, int64_t otherwise) {
  const auto text = option(name);
  const auto value = text ? parse_size(*text, 1) : otherwise;
  if (!value) throw bad_value(name, "a whole number above 0");
  return *value;
}

double LayerSpec::real(const std::string& name, double otherwise, double least, double most) {
  const auto text = option(name);
  const auto value = text ? parse_finite(*text) : otherwise;
  if (!value || *value < least || *value > most) throw bad_value(name, real_wanted(least, most));
  return *value;
}

bool LayerSpec::flag(const std::string& name, bool otherwise) {
  const auto text = option(name);
  const auto value = text ? parse_boolean(*text) : otherwise;
  if (!value) throw bad_value(name, "true or false");
  return *value;
}

Extent LayerSpec::sizes(const std::string& name, int rank, const Extent& otherwise, int64_t least) {
  if (const auto text = option(name)) {
    if (const auto extent = parse_sizes(*text, rank, least)) return *extent;
    throw bad_value(name, sizes_wanted(rank, least));
  }
  Extent extent{least, least, least};
  for (int axis = 3 - rank; axis < 3; ++axis) extent[axis] = otherwise[axis];
  return extent;
}

Borders LayerSpec::borders(const std::string& name, int rank) {
  if (const auto found = parse_borders(option(name).value_or("0"), rank)) return *found;
  throw bad_value(name, borders_wanted(rank));
}

size_t LayerSpec::word(const std::string& name, const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, lower_case(option(name).value_or(words.front())));
  if (found == words.end()) throw bad_value(name, "one of " + join(words, ", "));
  return found - words.begin();
}

std::array<size_t, 3> LayerSpec::words_by_axis(const std::string& name, int rank,
                                               const std::vector<std::string>& words) {
  std::string text = lower_case(option(name).value_or(words.front()));
  std::ranges::replace(text, 'x', ',');
  const std::vector<std::string> given = split(text, ',');
  const bool fits = given.size() == 1 || std::ssize(given) == rank;
  std::array<size_t, 3> places{};
  for (int axis = 0; axis < rank; ++axis) {
    const auto found = fits ? std::ranges::find(words, given[given.size() == 1 ? 0 : axis]) : words.end();
    if (found == words.end()) {
      throw bad_value(name, fmt::format("one of {}, or one for each axis of this {}-D input with commas between",
                                        join(words, ", "), rank));
    }
    places.at(3 - rank + axis) = found - words.begin();
  }
  return places;
}

void LayerSpec::refuse_unread() const {
  for (const auto& [name, value] : options_) {
    if (std::ranges::count(asked_, name) > 0) continue;
    throw TypeError(fmt::format("has the unknown option '{}'", name),
                    fmt::format("{}{} takes: {}.", did_you_mean(name, asked_), kind_, join(asked_, ", ")));
  }
  if (number_ && !number_read_) {
    throw TypeError(fmt::format("has a stray '{}'", *number_),
                    fmt::format("{} takes no number, only these as option=value: {}.", kind_, join(asked_, ", ")));
  }
}

TypeError LayerSpec::bad_number(const std::string& meaning, const std::string& wanted) const {
  return {number_ ? fmt::format("has '{}' as its {}", *number_, meaning) : "lacks its " + meaning,
          fmt::format("Give {}.", wanted)};
}

TypeError LayerSpec::bad_value(const std::string& name, const std::string& wanted) const {
  return {fmt::format("has {}={}", name, options_.at(name)), fmt::format("Give {}.", wanted)};
}

}  // namespace hpctrain::models
