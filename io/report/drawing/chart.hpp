#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/report/drawing/curve.hpp"
#include "io/report/drawing/markup.hpp"
#include "io/report/drawing/scale.hpp"

namespace hpctrain::report {

/// This is in characters, for the vertical axis.
constexpr size_t longest_tick_label = 22;

struct Axis {
  Scale scale;
  std::string name;
};

/// A figure with two axes. It stretches to any width while its text and marks keep their size. Each `style` is a list
/// of classes from the style sheet, and each `tip` is shown under the pointer. What is added later lies on top.
class Chart {
 public:
  Chart(Axis x, Axis y) : x_(std::move(x)), y_(std::move(y)) {}

  /// It leaves a gap wherever one of the ascending `breaks` is at a point or between it and the next.
  void add_line(const Curve& curve, std::string_view style, std::string_view tip,
                const std::vector<double>& breaks = {});
  void add_dot(Point point, std::string_view style, std::string_view tip);
  /// Adds any number of dots without tips, in little room.
  void add_cloud(const std::vector<Point>& points, std::string_view style);
  /// Adds a mark with words beside it, or above it if `above`.
  void add_best(Point point, std::string_view words, bool above);
  /// Adds a vertical line, to the right of the last. Crowded ones lose their labels, or are left out.
  void add_rule(double x, std::string_view label, std::string_view tip);
  /// Adds an entry in the legend, unless that style has one.
  void add_key(std::string_view style, std::string_view name);

  Markup draw(std::string_view id, std::string_view title, std::string_view note = {}) const;

 private:
  Markup draw_axes() const;
  Markup across(double x) const;
  Markup down(double y) const;

  Axis x_, y_;
  Markup rules_, paths_, marks_, legend_;
  std::set<std::string> keyed_;
  double last_rule_ = -1;
  double last_label_ = -1;
};

/// An entry in a legend.
Markup legend_key(std::string_view style, std::string_view name);

/// A length or a position in an SVG, as a share of its size.
Markup extent(double share);

}  // namespace hpctrain::report
