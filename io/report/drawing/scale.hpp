#pragma once

#include <string>
#include <vector>

namespace hpctrain::report {

struct Tick {
  double value = 0;
  std::string label;
};

/// An axis that holds the given values, which must be finite, with a margin and from two to seven round ticks.
class Scale {
 public:
  /// The scale is logarithmic if the values are positive, far apart, and spread more evenly that way.
  static Scale fitting(std::vector<double> values);
  /// The scale is linear, and includes zero.
  static Scale from_zero(const std::vector<double>& values);
  /// The scale has whole ticks, for steps and epochs.
  static Scale counting(double first, double last);
  /// The value of each name is its index.
  static Scale named(const std::vector<std::string>& names);

  /// The result runs from 0 at the low end to 1 at the high end, and never beyond.
  double place(double value) const;
  const std::vector<Tick>& ticks() const { return ticks_; }
  bool is_logarithmic() const { return logarithmic_; }

 private:
  static Scale linear(double low, double high, double least_step = 0);
  static Scale logarithmic(double low, double high);

  double low_ = 0;  ///< if it is logarithmic, these are exponents
  double high_ = 1;
  bool logarithmic_ = false;
  std::vector<Tick> ticks_;
};

}  // namespace hpctrain::report
