#include "io/report/drawing/words.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <ctime>

#include "core/text.hpp"

namespace hpctrain::report {
namespace {

constexpr double most_seconds = 1e11;

}  // namespace

std::string figure(double value, int digits) {
  if (!std::isfinite(value)) return std::string(dash);
  std::string text = fmt::format("{:.{}g}", value == 0 ? 0 : value, digits);
  const size_t mark = text.find('e');
  if (mark == std::string::npos) return text;
  return fmt::format("{}e{}", text.substr(0, mark), std::stoi(text.substr(mark + 1)));
}

std::string padded_figure(double value) {
  return std::abs(value) >= 1e-3 && std::abs(value) < 999 ? fmt::format("{:#.4g}", value) : figure(value);
}

std::string grouped(int64_t count) {
  std::string text = std::to_string(count);
  for (auto at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

std::string amount(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string abridged(double value, int digits) {
  double rest = value;
  for (const char* suffix : {"", "k", "M", "G", "T"}) {
    if (std::abs(rest) < 1000 - 500 * std::pow(10.0, -digits)) return figure(rest, digits) + suffix;
    rest /= 1000;
  }
  return figure(value, digits);
}

std::string percent(double share, int decimals) {
  return std::isfinite(100 * share) ? fmt::format("{:.{}f}%", 100 * share, decimals) : std::string(dash);
}

std::string duration(double seconds) {
  if (!(seconds >= 0 && seconds < most_seconds)) return std::string(dash);
  return seconds < 10 ? fmt::format("{:.{}f}s", seconds, seconds < 1 ? 2 : 1) : format_duration(seconds);
}

std::string date_and_time(double unix_seconds) {
  if (!(unix_seconds > 0 && unix_seconds < most_seconds)) return std::string(dash);
  const auto whole = static_cast<std::time_t>(unix_seconds);
  std::tm local{};
  localtime_r(&whole, &local);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S %Z", &local)};
}

std::string shortened(std::string_view text, size_t characters) {
  size_t seen = 0;
  size_t cut = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if ((text[at] & 0xc0) == 0x80) continue;
    if (++seen > characters) return std::string(text.substr(0, cut)) + "\u2026";
    cut = at;
  }
  return std::string(text);
}

}  // namespace hpctrain::report
