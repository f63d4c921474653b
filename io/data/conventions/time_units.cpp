#include "io/data/conventions/time_units.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <regex>

#include "core/text.hpp"

namespace hpctrain::data {
namespace {

constexpr double day_length = 86'400'000;

std::optional<double> length_of_unit(const std::string& unit) {
  static const std::map<std::string, double> lengths{{"day", day_length}, {"hour", 3'600'000}, {"minute", 60'000},
                                                     {"second", 1000},    {"millisecond", 1},  {"microsecond", 1e-3},
                                                     {"nanosecond", 1e-6}};
  const auto found = lengths.find(unit);
  return found == lengths.end() ? std::nullopt : std::optional(found->second);
}

std::string usual_calendar_name(const std::string& calendar) {
  if (calendar.empty() || calendar == "gregorian") return "standard";
  return calendar == "365_day" ? "noleap" : calendar;
}

std::optional<double> days_since_1970(const std::string& calendar, int year, int month, int day) {
  constexpr int first_gregorian_year = 1583;
  const auto gregorian_days = [&](int in_year) {
    const std::chrono::sys_days start(std::chrono::year(in_year) / month / 1);
    return static_cast<double>(start.time_since_epoch().count() + day - 1);
  };
  if (month < 1 || month > 12) return std::nullopt;
  if (calendar == "360_day") return (year - 1970) * 360 + (month - 1) * 30 + day - 1;
  if (calendar == "noleap") return (year - 1970) * 365 + gregorian_days(1970);
  if (calendar == "proleptic_gregorian" || (calendar == "standard" && year >= first_gregorian_year))
    return gregorian_days(year);
  return std::nullopt;
}

}  // namespace

TimeUnits parse_time_units(const std::string& units, const std::string& calendar) {
  constexpr size_t longest_units = 100;
  static const std::regex form(
      R"(([a-z]+?)s? +since +(\d{1,4})-(\d\d?)-(\d\d?)(?:[ t]+(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)?)?)"
      R"( *(?:z|utc|\+0?0:?(?:00)?)?)");
  const std::string text = lower_case(units);
  if (text.size() > longest_units || text.find(" since ") == std::string::npos) return {};
  const std::string name = usual_calendar_name(lower_case(calendar));
  std::smatch parts;
  if (!std::regex_match(text, parts, form)) return {name + " " + text};
  const std::optional<double> step = length_of_unit(parts[1]);
  const std::optional<double> days =
      days_since_1970(name, std::stoi(parts[2]), std::stoi(parts[3]), std::stoi(parts[4]));
  if (!step || !days) return {name + " " + text};
  const auto number = [&](size_t part) { return parts[part].matched ? std::stod(parts[part]) : 0; };
  return {name == "proleptic_gregorian" ? "standard" : name, *step,
          *days * day_length + 1000 * (3600 * number(5) + 60 * number(6) + number(7))};
}

bool is_dated(const std::string& clock) { return clock == "standard" || clock == "noleap" || clock == "360_day"; }

int64_t add_months(const std::string& clock, int64_t time, int64_t months) {
  // Months count from the year 0, and std::chrono's years end at 32767.
  const auto start_of = [&](int64_t month) {
    const auto within = static_cast<int>(std::clamp<int64_t>(month, 0, 12 * 30'000));
    const double days =
        days_since_1970(clock == "standard" ? "proleptic_gregorian" : clock, within / 12, within % 12 + 1, 1).value();
    return static_cast<int64_t>(days * day_length);
  };
  int64_t month = 0;
  for (int64_t leap = 1 << 18; leap > 0; leap /= 2) month += start_of(month + leap) <= time ? leap : 0;
  const auto day = static_cast<int64_t>(day_length);
  const int64_t from_start = start_of(month + months) + time - start_of(month);
  const int64_t last_day = start_of(month + months + 1) - day + (time - start_of(month)) % day;
  return time >= start_of(month + 1) - day ? last_day : std::min(from_start, last_day);
}

}  // namespace hpctrain::data
