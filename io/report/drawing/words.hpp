#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// These format values for a page. A number that is not finite becomes a dash.

namespace hpctrain::report {

constexpr std::string_view dash = "\u2013";

/// To four significant digits, as in "0.9123" and "2.5e-5".
std::string figure(double value, int digits = 4);
/// Keeps trailing zeros, as in "0.9120", so that a column of figures lines up.
std::string padded_figure(double value);
/// As in "12,345".
std::string grouped(int64_t count);
/// As in "12,345 steps".
std::string amount(int64_t count, std::string_view noun);
/// As in "12.5k" and "3M".
std::string abridged(double value, int digits);
/// As in "91.2%", for 0.912.
std::string percent(double share, int decimals);
/// As in "0.25s" and "3m05s".
std::string duration(double seconds);
/// The time is in the local time zone, which it names.
std::string date_and_time(double unix_seconds);
/// Keeps at most that many characters, of which the last is an ellipsis if any had to go.
std::string shortened(std::string_view text, size_t characters);

}  // namespace hpctrain::report
