#pragma once

#include <cstddef>
#include <vector>

namespace hpctrain::report {

struct Point {
  double x = 0;
  double y = 0;

  bool operator==(const Point&) const = default;
};

/// Finite, and in the order of x.
using Curve = std::vector<Point>;

std::vector<double> heights(const Curve& curve);

/// Keeps the curve's two ends, and the lowest and highest point in each of `columns` equal ranges of x, so that no
/// spike is lost.
Curve thinned(const Curve& curve, size_t columns);

/// The trend of a noisy curve: the median of each of `count` runs of its points. It must have at least that many.
Curve medians(const Curve& curve, size_t count);

/// Returns the first of the highest or lowest points. The curve must not be empty.
Point best_of(const Curve& curve, bool highest);

}  // namespace hpctrain::report
