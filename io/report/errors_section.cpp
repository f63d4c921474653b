#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "io/report/drawing/chart.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/sections.hpp"

namespace hpctrain::report {
namespace {

std::string figure_or_dash(double value) { return std::isfinite(value) ? figure(value) : "-"; }

Markup errors_table(const std::vector<output::ChannelError>& errors) {
  constexpr size_t most_rows = 500;
  using enum Column::Holds;
  Table table(
      {{"Variable"}, {"Units"}, {"RMSE", numbers}, {"Baseline", numbers}, {"Which is"}, {"RMSE over baseline"}});
  for (const output::ChannelError& error : std::span(errors).first(std::min(errors.size(), most_rows))) {
    const double ratio = error.rmse / error.baseline;
    table.add_row({error.name, error.units, figure_or_dash(error.rmse), figure_or_dash(error.baseline),
                   error.is_persistence ? "persistence" : "the mean",
                   std::isfinite(ratio) ? meter(std::min(ratio, 1.0), figure(ratio, 3)) : Markup("-")});
  }
  return table.draw();
}

Markup steps_chart(const output::Slices& slices) {
  if (slices.rmse_by_step.empty()) return {};
  std::vector<double> values;
  const auto curve_of = [&](const std::vector<double>& errors) {
    Curve curve;
    for (size_t step = 0; step < errors.size(); ++step) {
      if (std::isfinite(errors[step]))
        curve.push_back({static_cast<double>(step + 1), values.emplace_back(errors[step])});
    }
    return curve;
  };
  const Curve model = curve_of(slices.rmse_by_step), baseline = curve_of(slices.baseline_by_step);
  if (model.empty()) return {};
  Chart chart({Scale::counting(1, static_cast<double>(slices.rmse_by_step.size())), "step of the rollout"},
              {Scale::from_zero(values), "over all variables, in stored units"});
  chart.add_line(baseline, "baseline", "baseline");
  chart.add_line(model, "validation", "model");
  for (const Point& point : model)
    chart.add_dot(point, "validation", fmt::format("step {}: {}", point.x, figure(point.y)));
  chart.add_key("validation", "model");
  chart.add_key("baseline", "baseline");
  return side_by_side(chart.draw("rmse-by-step", "RMSE by rollout step"));
}

}  // namespace

Markup errors_section(const output::Slices& slices) {
  if (slices.errors.empty()) return {};
  Markup content = note(fmt::format("After step {}. A ratio below 1 beats the baseline.", grouped(slices.step)));
  content += errors_table(slices.errors);
  return section("errors", "Validation errors", content += steps_chart(slices));
}

}  // namespace hpctrain::report
