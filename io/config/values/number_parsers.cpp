#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {
namespace {

using Seconds = std::chrono::duration<double>;
using Words = std::vector<std::string>;

constexpr int64_t most_interval_steps = 1'000'000'000'000;
constexpr double most_seconds = 10'000 * 3600.0;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string with_plain_minus(std::string_view word) {
  std::string plain(trim_blanks(word));
  for (const std::string_view dash : {"\u2212", "\u2013"}) {
    for (size_t at = plain.find(dash); at != std::string::npos; at = plain.find(dash))
      plain.replace(at, dash.size(), "-");
  }
  return plain;
}

/// Also reads a fraction, such as 1/255.
std::optional<double> read_real(std::string_view word, Range range) {
  const size_t slash = word.find('/');
  const auto above = parse_finite(with_plain_minus(word.substr(0, slash)));
  const auto below = slash == std::string_view::npos ? 1.0 : parse_finite(trim_blanks(word.substr(slash + 1)));
  if (!above || !below || *below == 0) return std::nullopt;
  const double value = *above / *below;
  // The device computes in float32, where 1e-60 is 0 and 0.999999999 is 1.
  if (std::abs(value) > std::numeric_limits<float>::max()) return std::nullopt;
  return range.holds(value) && range.holds(static_cast<float>(value)) ? std::optional(value) : std::nullopt;
}

/// Also reads 1e5 and 3.0, but not 1.000, which is a thousand in much of the world.
std::optional<int64_t> read_integer(std::string_view word, int64_t least, int64_t most) {
  word = trim_blanks(word);
  const auto value = parse_finite(word);
  if (!value || *value != std::floor(*value) || word.ends_with(".000")) return std::nullopt;
  if (*value < static_cast<double>(least) || *value > static_cast<double>(most)) return std::nullopt;
  return static_cast<int64_t>(*value);
}

/// Rewrites `words` as if every other comma were a decimal one. Returns an empty string if they cannot be read so.
std::string with_decimal_points(const Words& words) {
  const Words halves = [&] {
    std::string text = join(words, ",");
    std::ranges::replace(text, ';', ',');
    return split(text, ',');
  }();
  Words numbers;
  for (size_t index = 0; index + 1 < halves.size(); index += 2) {
    numbers.push_back(halves[index] + "." + halves[index + 1]);
    if (!parse_finite(numbers.back())) return {};
  }
  return halves.size() % 2 == 0 ? join(numbers, ", ") : "";
}

/// Whether a list that is valid as it stands still shows commas inside its numbers: `0,081` or `0,48, 0,45`.
bool has_commas_inside_numbers(const Entry& entry, const Words& words) {
  const auto is_tail = [](const std::string& word) { return word.size() > 1 && word[0] == '0' && is_digit(word[1]); };
  if (std::any_of(words.begin() + 1, words.end(), is_tail)) return true;
  if (words.size() < 4 || with_decimal_points(words).empty()) return false;
  const std::string text = with_plain_blanks(entry.value);
  size_t commas_seen = 0;
  for (size_t at = 0; at + 1 < text.size() && commas_seen + 1 < words.size(); ++at) {
    if (text[at] == ',' && is_digit(text[at + 1]) != (commas_seen++ % 2 == 0)) return false;
  }
  return commas_seen > 0;
}

[[noreturn]] void refuse_as_not(const Entry& entry, const std::string& accepts) {
  entry.refuse("is not valid", fmt::format("Write {}.", accepts));
}

/// Parses exactly `count` numbers, or any number of them if that is 0.
std::vector<double> parse_reals(const Entry& entry, Range range, size_t count, const std::string& accepts) {
  const Words words = words_of(entry);
  std::vector<double> values;
  for (const std::string& word : words) {
    if (const auto value = read_real(word, range)) values.push_back(*value);
  }
  const bool valid = values.size() == words.size() && (count == 0 || count == words.size());
  if (valid && !has_commas_inside_numbers(entry, words)) return values;
  const std::string meant = with_decimal_points(words);
  if (!meant.empty())
    entry.refuse("seems to have a decimal comma", fmt::format("Use a point: write {}.", excerpt(meant)));
  refuse_as_not(entry, accepts + ", with a point for decimals and within the range of a float32");
}

/// Parses HH:MM:SS or D-HH:MM:SS, or returns 0. Two fields are refused: they are minutes and seconds to Slurm, but
/// hours and minutes to most people.
double seconds_on_clock(const std::string& word) {
  const size_t dash = word.find('-');
  Words fields = split(word.substr(dash + 1), ':');
  if (fields.size() != 3) return 0;
  fields.push_back(dash == std::string::npos ? "0" : word.substr(0, dash));
  constexpr std::array<double, 4> units{3600, 60, 1, 24 * 3600};
  double seconds = 0;
  for (size_t index = 0; index < units.size(); ++index) {
    if (fields[index].empty() || !std::ranges::all_of(fields[index], is_digit)) return 0;
    seconds += parse_finite(fields[index]).value_or(2 * most_seconds) * units[index];
  }
  return seconds;
}

/// Parses a number and its unit, or returns 0.
double seconds_with_unit(const std::string& word) {
  const size_t unit_start = word.find_last_of("0123456789.") + 1;
  const std::string_view unit = trim_blanks(std::string_view(word).substr(unit_start));
  const double factor = unit.empty() || unit == "s" ? 1 : unit == "m" || unit == "min" ? 60 : unit == "h" ? 3600 : 0;
  return parse_finite(word.substr(0, unit_start)).value_or(0) * factor;
}

std::optional<Seconds> read_time(const std::string& word) {
  const double seconds = word.find(':') == std::string::npos ? seconds_with_unit(word) : seconds_on_clock(word);
  return seconds > 0 && seconds <= most_seconds ? std::optional(Seconds(seconds)) : std::nullopt;
}

std::string print_time(Seconds time) {
  const double seconds = time.count();
  return std::fmod(seconds, 60) == 0 ? fmt::format("{}m", seconds / 60) : fmt::format("{}s", seconds);
}

/// A one-letter unit such as G is a power of 1024, as it is for the schedulers.
std::optional<int64_t> read_bytes(const std::string& word) {
  const size_t unit_start = word.find_last_of("0123456789.") + 1;
  const std::string_view unit = trim_blanks(std::string_view(word).substr(unit_start));
  double factor = unit.empty() || unit == "b" ? 1 : 0;
  for (int power = 1; power <= 4; ++power) {
    const std::string letter(1, "kmgt"[power - 1]);
    if (unit == letter || unit == letter + "ib") factor = std::pow(1024.0, power);
    if (unit == letter + "b") factor = std::pow(1000.0, power);
  }
  const double bytes = std::round(parse_finite(word.substr(0, unit_start)).value_or(0) * factor);
  return bytes >= 1 && bytes <= 0x1p50 ? std::optional(static_cast<int64_t>(bytes)) : std::nullopt;
}

template <typename T>
std::string print_number(T value) {
  return fmt::format("{}", value);
}

template <typename T>
std::string print_numbers(const std::vector<T>& values) {
  return fmt::format("{}", fmt::join(values, ", "));
}

}  // namespace

ValueParser<int64_t> integer(int64_t least, int64_t most) {
  const std::string accepts = fmt::format("a whole number from {} to {}", least, most);
  const auto parse = [=](const Entry& entry) {
    const auto value = read_integer(text_of(entry), least, most);
    if (value) return *value;
    refuse_as_not(entry, accepts + ", in plain digits");
  };
  return {accepts, parse, print_number<int64_t>, Numbers::whole};
}

ValueParser<std::vector<int64_t>> integers(int64_t least, int64_t most) {
  const std::string accepts = fmt::format("a list of whole numbers from {} to {}", least, most);
  const auto parse = [=](const Entry& entry) {
    std::vector<int64_t> values;
    for (const std::string& word : words_of(entry)) {
      const auto value = read_integer(word, least, most);
      const bool thousands = !values.empty() && word.size() == 3 && word[0] == '0';
      if (!value || thousands) refuse_as_not(entry, accepts + ", in plain digits with commas between the numbers");
      values.push_back(*value);
    }
    return values;
  };
  return {accepts, parse, print_numbers<int64_t>, Numbers::whole};
}

ValueParser<int64_t> any_integer() {
  constexpr const char* accepts = "a whole number, which may be negative";
  const auto parse = [=](const Entry& entry) {
    const std::string word = with_plain_minus(text_of(entry));
    if (const auto value = parse_integer(word)) return *value;
    if (const auto small = read_integer(word, -most_interval_steps, most_interval_steps)) return *small;
    refuse_as_not(entry, accepts);
  };
  return {accepts, parse, print_number<int64_t>, Numbers::whole};
}

ValueParser<uint64_t> unsigned_integer() {
  constexpr const char* accepts = "a whole number from 0 to 2^64 - 1";
  const auto parse = [=](const Entry& entry) {
    const std::string word(trim_blanks(text_of(entry)));
    const char* const end = word.data() + word.size();
    uint64_t value = 0;
    const auto read = std::from_chars(word.data(), end, value);
    if (read.ec == std::errc() && read.ptr == end) return value;
    const auto small = read_integer(word, 0, most_interval_steps);
    if (small) return static_cast<uint64_t>(*small);
    refuse_as_not(entry, accepts);
  };
  return {accepts, parse, print_number<uint64_t>, Numbers::whole};
}

ValueParser<double> real(Range range) {
  const std::string accepts = fmt::format("a number{}", range.wording);
  return {accepts, [=](const Entry& entry) { return parse_reals(entry, range, 1, accepts)[0]; }, print_number<double>,
          Numbers::real};
}

ValueParser<std::vector<double>> reals(Range range) {
  const std::string accepts = fmt::format("a list of numbers{}", range.wording);
  return {accepts, [=](const Entry& entry) { return parse_reals(entry, range, 0, accepts); }, print_numbers<double>,
          Numbers::real};
}

ValueParser<std::tuple<double, double>> two_reals(Range range) {
  const std::string accepts = fmt::format("two numbers{}", range.wording);
  const auto parse = [=](const Entry& entry) {
    const std::vector<double> values = parse_reals(entry, range, 2, accepts);
    return std::tuple(values[0], values[1]);
  };
  const auto print = [](const std::tuple<double, double>& values) {
    return print_numbers<double>({std::get<0>(values), std::get<1>(values)});
  };
  return {accepts, parse, print};
}

ValueParser<Seconds> time_span() {
  constexpr const char* accepts = "a time such as 90s, 5m, 1.5h or 01:30:00, up to 10000h";
  const auto parse = [=](const Entry& entry) {
    const auto time = read_time(word_of(entry));
    if (time) return *time;
    refuse_as_not(entry, accepts);
  };
  return {accepts, parse, print_time};
}

ValueParser<int64_t> byte_count() {
  constexpr const char* accepts = "a size such as 4096, 500MB or 1.5GiB, up to 1024TiB";
  const auto parse = [=](const Entry& entry) {
    const auto bytes = read_bytes(word_of(entry));
    if (bytes) return *bytes;
    refuse_as_not(entry, accepts);
  };
  const auto print = [](int64_t bytes) {
    return bytes % (1 << 20) == 0 ? fmt::format("{}MiB", bytes >> 20) : print_number(bytes);
  };
  return {accepts, parse, print};
}

ValueParser<Interval> steps_or_time() {
  constexpr const char* accepts = "a number of steps from 1, or a time such as 30s, 5m or 1.5h";
  const auto parse = [=](const Entry& entry) {
    const std::string word = word_of(entry);
    if (const auto steps = read_integer(word, 1, most_interval_steps)) return Interval{.steps = *steps};
    const auto time = read_time(word);
    if (time && !parse_finite(word)) return Interval{.time = *time};
    refuse_as_not(entry, accepts);
  };
  const auto print = [](const Interval& every) {
    return every.steps > 0 ? print_number(every.steps) : print_time(every.time);
  };
  return {accepts, parse, print};
}

}  // namespace hpctrain::config
