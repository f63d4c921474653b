#pragma once

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "io/config/settings.hpp"
#include "io/config/syntax/ini.hpp"
#include "io/config/values/values.hpp"

namespace hpctrain::config {

/// Which numbers, if any, a sweep may draw as a value.
enum class Numbers { none, whole, real };

/// Parses and prints one kind of value. `parse` also checks it, and reads what `print` writes back to the same value.
template <typename T>
struct ValueParser {
  std::string accepts;  ///< for people, as in "a whole number from 1 to 4096"
  std::function<T(const Entry&)> parse;
  std::function<std::string(const T&)> print;
  Numbers numbers = Numbers::none;
};

/// The real numbers that a key takes. They must also fit a float32, whatever the range.
struct Range {
  const char* wording;  ///< completes "a number"
  bool (*holds)(double);
};

ValueParser<int64_t> integer(int64_t least, int64_t most);
ValueParser<std::vector<int64_t>> integers(int64_t least, int64_t most);
ValueParser<int64_t> any_integer();
ValueParser<uint64_t> unsigned_integer();
ValueParser<double> real(Range range);
ValueParser<std::vector<double>> reals(Range range);
ValueParser<std::tuple<double, double>> two_reals(Range range);
ValueParser<std::chrono::duration<double>> time_span();
ValueParser<int64_t> byte_count();
ValueParser<Interval> steps_or_time();

ValueParser<bool> boolean();
ValueParser<std::string> selections();
ValueParser<std::string> axis_letters();
ValueParser<Fill> fills();
ValueParser<std::vector<double>> missing_marks();
ValueParser<InputFunction> input_functions();
ValueParser<Normalize> normalizations();
using Augmentations = std::tuple<AugmentOptions, Distortions>;
ValueParser<Augmentations> augmentations();
ValueParser<std::vector<int64_t>> patch_sizes();
ValueParser<LossSum> loss_sum();
ValueParser<std::vector<std::string>> gpu_names();
ValueParser<std::vector<std::string>> layer_patterns();
ValueParser<std::filesystem::path> file_path();
ValueParser<std::vector<std::string>> glob_patterns();
/// Accepts one of `names`, in any letter case.
ValueParser<std::string> one_of(const std::vector<std::string>& names);

template <typename T>
ValueParser<T> choice(const std::vector<std::pair<std::string, T>>& choices) {
  std::vector<std::string> names(choices.size());
  for (size_t index = 0; index < names.size(); ++index) names[index] = choices[index].first;
  const ValueParser<std::string> name = one_of(names);
  return {name.accepts,
          [=](const Entry& entry) {
            return std::ranges::find(choices, name.parse(entry), &std::pair<std::string, T>::first)->second;
          },
          [=](const T& value) { return std::ranges::find(choices, value, &std::pair<std::string, T>::second)->first; }};
}

/// Lets `word`, such as "auto", stand for no value.
template <typename T>
ValueParser<std::optional<T>> optional(const std::string& word, const ValueParser<T>& parser) {
  return {parser.accepts,
          [=](const Entry& entry) { return is_word(entry, word) ? std::optional<T>() : parser.parse(entry); },
          [=](const std::optional<T>& value) { return value ? parser.print(*value) : word; }, parser.numbers};
}

/// Lets `word`, such as "none", stand for the empty list.
template <typename T>
ValueParser<std::vector<T>> possibly_empty(const std::string& word, const ValueParser<std::vector<T>>& parser) {
  return {parser.accepts,
          [=](const Entry& entry) { return is_word(entry, word) ? std::vector<T>() : parser.parse(entry); },
          [=](const std::vector<T>& values) { return values.empty() ? word : parser.print(values); }, parser.numbers};
}

}  // namespace hpctrain::config
