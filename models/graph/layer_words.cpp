#include "models/graph/layer_words.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace hpctrain::models {
namespace {

// The libraries take sizes as 32-bit integers.
constexpr int64_t largest_size = (int64_t{1} << 31) - 1;

// Blanks part words, except around `=` and `,`. Quotes carry no meaning.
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

std::string real_wanted(double least, double most) {
  return fmt::format("a number from {} to {}, with a point for decimals", least, most);
}

}  // namespace

LayerWords::LayerWords(LayerLine line) : line_(std::move(line)) {
  constexpr auto form = "Write it as KIND [NUMBER] [option=value ...], for example: conv 32 kernel=3 padding=1";
  for (const std::string& word : split_words(line_.definition)) {
    const size_t equals = word.find('=');
    if (kind_.empty()) {
      kind_ = lower_case(word);
    } else if (equals != std::string::npos) {
      const std::string name = lower_case(word.substr(0, equals));
      if (equals + 1 == word.size()) throw fault(fmt::format("gives no value for {}", name), form);
      if (!options_.emplace(name, word.substr(equals + 1)).second) {
        throw fault(fmt::format("gives {} twice", name), "Remove one of them.");
      }
    } else if (!number_) {
      number_ = word;
    } else {
      throw fault(fmt::format("has a stray '{}'", word), form);
    }
  }
  if (kind_.empty()) throw fault("is empty", form);
}

int64_t LayerWords::count(const std::string& meaning) {
  number_read_ = true;
  if (const auto value = parse_size(number_.value_or(""), 1)) return *value;
  throw bad_number("number of " + meaning,
                   fmt::format("a whole number from 1 to {}, as in: {} 32", largest_size, kind_));
}

double LayerWords::real_number(const std::string& meaning, double least, double most) {
  number_read_ = true;
  const auto value = parse_finite(number_.value_or(""));
  if (value && *value >= least && *value <= most) return *value;
  throw bad_number(meaning, fmt::format("{}, as in: {} 0.5", real_wanted(least, most), kind_));
}

Extent LayerWords::size_number(const std::string& meaning, int rank) {
  number_read_ = true;
  if (const auto extent = parse_sizes(number_.value_or(""), rank, 1)) return *extent;
  throw bad_number(meaning, fmt::format("{}, as in: {} 2", sizes_wanted(rank, 1), kind_));
}

std::optional<std::string> LayerWords::option(const std::string& name) {
  if (std::ranges::count(asked_, name) == 0) asked_.push_back(name);
  const auto found = options_.find(name);
  return found == options_.end() ? std::nullopt : std::optional(found->second);
}

int64_t LayerWords::integer(const std::string& name, int64_t otherwise) {
  const auto text = option(name);
  const auto value = text ? parse_size(*text, 1) : otherwise;
  if (!value) throw bad_value(name, "a whole number above 0");
  return *value;
}

double LayerWords::real(const std::string& name, double otherwise, double least, double most) {
  const auto text = option(name);
  const auto value = text ? parse_finite(*text) : otherwise;
  if (!value || *value < least || *value > most) throw bad_value(name, real_wanted(least, most));
  return *value;
}

bool LayerWords::flag(const std::string& name, bool otherwise) {
  const auto text = option(name);
  const auto value = text ? parse_boolean(*text) : otherwise;
  if (!value) throw bad_value(name, "true or false");
  return *value;
}

Extent LayerWords::sizes(const std::string& name, int rank, const Extent& otherwise, int64_t least) {
  if (const auto text = option(name)) {
    if (const auto extent = parse_sizes(*text, rank, least)) return *extent;
    throw bad_value(name, sizes_wanted(rank, least));
  }
  Extent extent{least, least, least};
  for (int axis = 3 - rank; axis < 3; ++axis) extent[axis] = otherwise[axis];
  return extent;
}

void LayerWords::refuse_unread() const {
  for (const auto& [name, value] : options_) {
    if (std::ranges::count(asked_, name) > 0) continue;
    throw fault(fmt::format("has the unknown option '{}'", name),
                fmt::format("{}{} takes: {}.", did_you_mean(name, asked_), kind_, join(asked_, ", ")));
  }
  if (number_ && !number_read_) {
    throw fault(fmt::format("has a stray '{}'", *number_),
                fmt::format("{} takes no number, only these as option=value: {}.", kind_, join(asked_, ", ")));
  }
}

Error LayerWords::fault(const std::string& problem, const std::string& advice) const {
  return {ExitCode::bad_config, fmt::format("{}: layer '{}' {}", line_.origin, line_.name, problem), advice};
}

Error LayerWords::bad_number(const std::string& meaning, const std::string& wanted) const {
  return fault(number_ ? fmt::format("has '{}' as its {}", *number_, meaning) : "lacks its " + meaning,
               fmt::format("Give {}.", wanted));
}

Error LayerWords::bad_value(const std::string& name, const std::string& wanted) const {
  return fault(fmt::format("has {}={}", name, options_.at(name)), fmt::format("Give {}.", wanted));
}

}  // namespace hpctrain::models
