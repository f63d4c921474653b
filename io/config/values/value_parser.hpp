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

/// One kind of value. `parse` checks it too, and reads whatever `print` writes back to the same value.
template <typename T>
struct Codec {
  std::string accepts;  ///< for people, as in "a whole number from 1 to 4096"
  std::function<T(const Entry&)> parse;
  std::function<std::string(const T&)> print;
  Numbers numbers = Numbers::none;
};

/// The real numbers that a key takes. Whatever it says, they must also fit a float32.
struct Range {
  const char* wording;  ///< completes "a number"
  bool (*holds)(double);
};

Codec<int64_t> integer(int64_t least, int64_t most);
Codec<std::vector<int64_t>> integers(int64_t least, int64_t most);
Codec<int64_t> any_integer();
Codec<uint64_t> unsigned_integer();
Codec<double> real(Range range);
Codec<std::vector<double>> reals(Range range);
Codec<std::tuple<double, double>> two_reals(Range range);
Codec<std::chrono::duration<double>> time_span();
Codec<int64_t> byte_count();
Codec<Interval> steps_or_time();

Codec<bool> boolean();
Codec<std::string> dataset_name();
Codec<std::string> axis_letters();
Codec<AugmentOptions> augment_moves();
Codec<std::vector<std::string>> gpu_names();
Codec<std::vector<std::string>> layer_patterns();
Codec<std::filesystem::path> file_path();
Codec<std::vector<std::string>> glob_patterns();
/// One of `names`, in any letter case.
Codec<std::string> one_of(const std::vector<std::string>& names);

template <typename T>
Codec<T> choice(const std::vector<std::pair<std::string, T>>& choices) {
  std::vector<std::string> names(choices.size());
  for (size_t index = 0; index < names.size(); ++index) names[index] = choices[index].first;
  const Codec<std::string> name = one_of(names);
  return {name.accepts,
          [=](const Entry& entry) {
            return std::ranges::find(choices, name.parse(entry), &std::pair<std::string, T>::first)->second;
          },
          [=](const T& value) { return std::ranges::find(choices, value, &std::pair<std::string, T>::second)->first; }};
}

/// Lets `word`, such as "auto", stand for no value.
template <typename T>
Codec<std::optional<T>> optional(const std::string& word, const Codec<T>& codec) {
  return {codec.accepts,
          [=](const Entry& entry) { return is_word(entry, word) ? std::optional<T>() : codec.parse(entry); },
          [=](const std::optional<T>& value) { return value ? codec.print(*value) : word; }, codec.numbers};
}

/// Lets `word`, such as "none", stand for the empty list.
template <typename T>
Codec<std::vector<T>> possibly_empty(const std::string& word, const Codec<std::vector<T>>& codec) {
  return {codec.accepts,
          [=](const Entry& entry) { return is_word(entry, word) ? std::vector<T>() : codec.parse(entry); },
          [=](const std::vector<T>& values) { return values.empty() ? word : codec.print(values); }, codec.numbers};
}

}  // namespace hpctrain::config
