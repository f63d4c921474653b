#include "io/report/drawing/curve.hpp"

#include <algorithm>

namespace hpctrain::report {

std::vector<double> heights(const Curve& curve) {
  std::vector<double> values;
  values.reserve(curve.size());
  for (const Point& point : curve) values.push_back(point.y);
  return values;
}

Curve thinned(const Curve& curve, size_t columns) {
  if (curve.size() <= 2 * columns + 2) return curve;
  const double width = (curve.back().x - curve.front().x) / static_cast<double>(columns);
  Curve kept{curve.front()};
  const auto last = curve.end() - 1;
  auto first = curve.begin() + 1;
  for (size_t column = 1; column <= columns; ++column) {
    const double edge = curve.front().x + static_cast<double>(column) * width;
    const auto end = column == columns ? last : std::find_if(first, last, [&](Point point) { return point.x > edge; });
    if (first == end) continue;
    const auto [lowest, highest] = std::ranges::minmax_element(first, end, {}, &Point::y);
    kept.push_back(*std::min(lowest, highest));
    if (lowest != highest) kept.push_back(*std::max(lowest, highest));
    first = end;
  }
  kept.push_back(*last);
  return kept;
}

Curve medians(const Curve& curve, size_t count) {
  std::vector<double> values = heights(curve);
  const auto at = [&](size_t index) { return values.begin() + static_cast<ptrdiff_t>(index); };
  Curve trend;
  for (size_t run = 0; run < count; ++run) {
    const size_t first = run * curve.size() / count;
    const size_t end = (run + 1) * curve.size() / count;
    const size_t middle = (first + end) / 2;
    std::nth_element(at(first), at(middle), at(end));
    trend.push_back({curve[middle].x, values[middle]});
  }
  return trend;
}

Point best_of(const Curve& curve, bool highest) {
  return *std::ranges::min_element(curve, {}, [&](Point point) { return highest ? -point.y : point.y; });
}

}  // namespace hpctrain::report
