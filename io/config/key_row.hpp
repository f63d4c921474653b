#pragma once

#include "io/config/keys.hpp"

// What the tables of keys are written with.

namespace hpctrain::config {

inline constexpr int64_t most_channels = 1 << 24;
inline constexpr int64_t most_label = int64_t{1} << 53;

inline constexpr Range any_number{"", [](double) { return true; }};
inline constexpr Range not_zero{" other than 0", [](double value) { return value != 0; }};

/// `field` gives the place of the value in some settings.
template <typename T, typename Field>
Key row(std::string_view name, const char* fallback, Resume resume, Field field, const ValueParser<T>& parser,
        const char* meaning) {
  const size_t dot = name.rfind('.');
  return {std::string(name.substr(0, dot)),
          std::string(name.substr(dot + 1)),
          fallback,
          resume,
          meaning,
          parser.accepts,
          parser.numbers,
          [field, parse = parser.parse](const Entry& entry, Settings& settings) { field(settings) = parse(entry); },
          [field, print = parser.print](const Settings& settings) { return print(field(settings)); }};
}

}  // namespace hpctrain::config
