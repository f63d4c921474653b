#pragma once

#include <cstdint>
#include <string>

namespace hpctrain::data {

/// Turns the numbers of a CF time coordinate into times that can be compared with those of the same `clock`.
struct TimeUnits {
  std::string clock;  ///< empty if they can be compared with nothing
  double step = 1000;
  double origin = 0;
};

/// Times become milliseconds since 1970 where the units and the calendar are understood. Other units of the form "...
/// since ..." are a clock of their own.
TimeUnits parse_time_units(const std::string& units, const std::string& calendar);

/// Whether the clock's times are milliseconds since 1970.
bool is_dated(const std::string& clock);

/// The same day and hour so many months on. A month's last day stays its last.
int64_t add_months(const std::string& clock, int64_t time, int64_t months);

}  // namespace hpctrain::data
