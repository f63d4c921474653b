#include "io/report/drawing/scale.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "io/report/drawing/words.hpp"

namespace hpctrain::report {
namespace {

constexpr int most_intervals = 6;
constexpr double margin = 0.06;
constexpr double least_logarithmic_ratio = 8;
/// Within these bounds, no difference or power of ten leaves the range of a double.
constexpr double largest = 1e300;
constexpr double smallest = 1e-300;
constexpr int tick_digits = 7;

double bounded(double value) { return std::clamp(value, -largest, largest); }

double round_step(double span) {
  const double power = std::pow(10.0, std::floor(std::log10(span / most_intervals)));
  for (const double factor : {1, 2, 5}) {
    if (span / (factor * power) <= most_intervals) return factor * power;
  }
  return 10 * power;
}

/// One notation for all the ticks of an axis that reaches `magnitude`.
std::string linear_label(double value, double step, double magnitude) {
  if (value == 0 || magnitude >= 1e4) return abridged(value, tick_digits);
  if (magnitude >= 1e-3) return fmt::format("{:.{}f}", value, std::max(0, -static_cast<int>(std::log10(step) - 0.99)));
  const double exponent = std::floor(std::log10(std::abs(value)) + 1e-9);
  return fmt::format("{}e{}", figure(value / std::pow(10.0, exponent), tick_digits), static_cast<int>(exponent));
}

/// It reorders the values.
bool call_for_logarithms(std::vector<double>& values, double low, double high) {
  if (low < smallest || high < least_logarithmic_ratio * low) return false;
  const auto ranked = [&](size_t index) {
    std::nth_element(values.begin(), values.begin() + static_cast<ptrdiff_t>(index), values.end());
    return bounded(values[index]);
  };
  const double median = std::sqrt(ranked((values.size() - 1) / 2)) * std::sqrt(ranked(values.size() / 2));
  const double on_linear = (median - low) / (high - low);
  const double on_logarithmic = (std::log(median) - std::log(low)) / (std::log(high) - std::log(low));
  return std::abs(on_logarithmic - 0.5) < std::abs(on_linear - 0.5) || on_linear < 0.05;
}

}  // namespace

Scale Scale::fitting(std::vector<double> values) {
  if (values.empty()) return linear(0, 1);
  const double low = bounded(*std::ranges::min_element(values));
  const double high = bounded(*std::ranges::max_element(values));
  if (call_for_logarithms(values, low, high)) return logarithmic(low, high);
  const double magnitude = std::max(std::abs(low), std::abs(high));
  if (magnitude < smallest) return linear(-1, 1);
  // Closer ticks than this allows would need too many digits.
  const double room = low == high ? margin * magnitude : std::max(margin * (high - low), 1e-4 * magnitude);
  return linear(low - room, high + room);
}

Scale Scale::from_zero(const std::vector<double>& values) {
  double low = 0;
  double high = 0;
  for (const double value : values) {
    low = std::min(low, bounded(value));
    high = std::max(high, bounded(value));
  }
  return high - low < smallest ? linear(0, 1) : linear(low * (1 + margin), high * (1 + margin));
}

Scale Scale::counting(double first, double last) {
  last = std::max(last, first + 1);
  const double room = 0.02 * (last - first);
  return linear(first == 0 ? 0 : first - room, last + room, 1);
}

Scale Scale::named(const std::vector<std::string>& names) {
  constexpr size_t most_names = 14;
  Scale scale;
  scale.low_ = -0.5;
  scale.high_ = static_cast<double>(std::max<size_t>(names.size(), 1)) - 0.5;
  for (size_t index = 0; index < names.size(); index += (names.size() + most_names - 1) / most_names)
    scale.ticks_.push_back({static_cast<double>(index), names[index]});
  return scale;
}

double Scale::place(double value) const {
  const double measured = logarithmic_ ? std::log10(std::max(bounded(value), smallest)) : bounded(value);
  return std::clamp((measured - low_) / (high_ - low_), 0.0, 1.0);
}

Scale Scale::linear(double low, double high, double least_step) {
  Scale scale;
  scale.low_ = low;
  scale.high_ = high;
  const double step = std::max(round_step(high - low), least_step);
  for (auto index = static_cast<int64_t>(std::ceil(low / step)); index * step <= high; ++index)
    scale.ticks_.push_back({index * step, linear_label(index * step, step, std::max(-low, high))});
  return scale;
}

Scale Scale::logarithmic(double low, double high) {
  Scale scale;
  scale.logarithmic_ = true;
  const double room = std::min(margin * (std::log10(high) - std::log10(low)), 5.0);
  scale.low_ = std::log10(low) - room;
  scale.high_ = std::log10(high) + room;
  const double decades = scale.high_ - scale.low_;
  const std::vector<int> factors = decades < 2.2   ? std::vector{1, 2, 5}
                                   : decades < 3.2 ? std::vector{1, 3}
                                                   : std::vector{1};
  const int stride = static_cast<int>(std::ceil(decades / most_intervals));
  for (int exponent = static_cast<int>(std::floor(scale.low_)); exponent <= scale.high_; ++exponent) {
    for (const int factor : factors) {
      const double at = exponent + std::log10(factor);
      if (exponent % stride != 0 || at < scale.low_ || at > scale.high_) continue;
      const double value = factor * std::pow(10.0, exponent);
      const bool is_short = exponent >= -3 && exponent <= 3;
      scale.ticks_.push_back({value, is_short ? figure(value) : fmt::format("{}e{}", factor, exponent)});
    }
  }
  return scale;
}

}  // namespace hpctrain::report
