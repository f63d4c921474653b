#include "io/report/run_charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "io/output/metrics_log.hpp"
#include "io/report/drawing/chart.hpp"
#include "io/report/drawing/words.hpp"

namespace hpctrain::report {
namespace {

constexpr size_t line_columns = 500;
constexpr size_t most_dots = 40;
/// From that many points on, a noisy curve is drawn faintly, under its trend.
constexpr size_t least_points_for_trend = 200;

std::string step_words(double step) { return "step " + grouped(static_cast<int64_t>(step)); }

/// Makes charts that share their steps and the marks of resumes.
struct StepCharts {
  double last_step = 0;
  const std::vector<double>& resumes;

  Chart start(Scale scale, std::string unit = "") const {
    Chart chart({Scale::counting(0, last_step), "step"}, {std::move(scale), std::move(unit)});
    for (const double step : resumes) chart.add_rule(step, "resumed", "resumed after " + step_words(step));
    return chart;
  }
};

/// Dots show a short curve's points. On a long one some appear under the pointer.
void add_tips(Chart& chart, const Curve& curve, std::string_view style, std::string_view name) {
  const size_t count = std::min(curve.size(), most_dots);
  const std::string dot_style = fmt::format("{}{}", style, curve.size() > most_dots ? " hidden" : "");
  for (size_t dot = 1; dot <= count; ++dot) {
    const Point point = curve[dot * curve.size() / count - 1];
    chart.add_dot(point, dot_style, fmt::format("{}: {} {}", step_words(point.x), name, figure(point.y)));
  }
}

void add_plain(Chart& chart, const Curve& curve, std::string_view style, std::string_view name) {
  chart.add_line(thinned(curve, line_columns), style, name);
  add_tips(chart, curve, style, name);
}

void add_noisy(Chart& chart, const Curve& curve, std::string_view name, const std::vector<double>& breaks) {
  const bool has_trend = curve.size() >= least_points_for_trend;
  chart.add_line(thinned(curve, line_columns), has_trend ? "training noisy" : "training", name, breaks);
  if (has_trend) {
    const Curve trend = medians(curve, std::min<size_t>(curve.size() / 8, 120));
    chart.add_line(trend, "training trend", fmt::format("running median of the {}", name), breaks);
  }
  add_tips(chart, curve, "training", name);
}

void add_validation(Chart& chart, const Curve& curve, std::string_view metric) {
  if (curve.empty()) return;
  add_plain(chart, curve, "validation", fmt::format("validation {}", metric));
  const Point best = best_of(curve, output::higher_is_better(metric));
  chart.add_best(best, "best " + padded_figure(best.y), metric == "loss");
}

/// Returns the baseline as a level line from the first step, which steps where the validation data was changed.
Curve baseline_curve(const Metrics& metrics, std::string_view metric) {
  Curve curve;
  for (const LoggedValidation& record : metrics.validations) {
    const double value = record.baseline(metric);
    if (!std::isfinite(value)) continue;
    if (curve.empty() || curve.back().y != value) {
      curve.insert(curve.end(), 2, Point{curve.empty() ? 0 : curve.back().x, value});
    }
    curve.back().x = static_cast<double>(record.step);
  }
  return curve;
}

void add_baseline(Chart& chart, const Curve& curve, std::string_view metric) {
  if (curve.empty()) return;
  chart.add_line(thinned(curve, line_columns), "baseline",
                 fmt::format("baseline {} {}", metric, figure(curve.back().y)));
  chart.add_key("baseline", "baseline");
}

Markup loss_chart(const StepCharts& charts, const Metrics& metrics) {
  const Curve training = step_curve(metrics, &LoggedStep::loss);
  const Curve validation = validation_curve(metrics, "loss");
  std::vector<double> losses = heights(training);
  for (const Point& point : validation) losses.push_back(point.y);
  if (losses.empty()) return {};
  const Curve baseline = baseline_curve(metrics, "loss");
  for (const Point& point : baseline) losses.push_back(point.y);
  Chart chart = charts.start(Scale::fitting(std::move(losses)));
  add_baseline(chart, baseline, "loss");
  add_noisy(chart, training, "training loss", {});
  add_validation(chart, validation, "loss");
  if (!training.empty()) chart.add_key("training", "training");
  if (!validation.empty()) chart.add_key("validation", "validation");
  return chart.draw("loss", "Loss");
}

Markup metric_chart(const StepCharts& charts, const Metrics& metrics, std::string_view metric) {
  const Curve curve = validation_curve(metrics, metric);
  if (curve.empty()) return {};
  const Curve baseline = baseline_curve(metrics, metric);
  std::vector<double> values = heights(curve);
  for (const Point& point : baseline) values.push_back(point.y);
  Chart chart = charts.start(Scale::fitting(std::move(values)));
  add_baseline(chart, baseline, metric);
  add_validation(chart, curve, metric);
  return chart.draw(metric, fmt::format("Validation {}", metric));
}

Markup learning_rate_chart(const StepCharts& charts, const Metrics& metrics) {
  const Curve curve = step_curve(metrics, &LoggedStep::lr);
  if (curve.empty()) return {};
  Chart chart = charts.start(Scale::from_zero(heights(curve)));
  add_plain(chart, curve, "training", "learning rate");
  return chart.draw("lr", "Learning rate");
}

Markup throughput_chart(const StepCharts& charts, const Throughput& throughput) {
  if (throughput.rates.empty()) return {};
  const char* const unit = throughput.counts_samples ? "samples/s" : "steps/s";
  Chart chart = charts.start(Scale::from_zero(heights(throughput.rates)),
                             fmt::format("{}, with pauses to validate and save", unit));
  add_noisy(chart, throughput.rates, unit, charts.resumes);
  return chart.draw("throughput", "Throughput");
}

}  // namespace

Curve step_curve(const Metrics& metrics, double LoggedStep::*value) {
  Curve curve;
  for (const LoggedStep& record : metrics.steps) {
    if (std::isfinite(record.*value)) curve.push_back({static_cast<double>(record.step), record.*value});
  }
  return curve;
}

Curve validation_curve(const Metrics& metrics, std::string_view metric) {
  Curve curve;
  for (const LoggedValidation& record : metrics.validations) {
    if (std::isfinite(record.metric(metric)))
      curve.push_back({static_cast<double>(record.step), record.metric(metric)});
  }
  return curve;
}

Markup run_charts(const Metrics& metrics, const Throughput& throughput, const std::vector<double>& resumes) {
  const StepCharts charts{std::max(static_cast<double>(metrics.last_step()), resumes.empty() ? 0 : resumes.back()),
                          resumes};
  Markup figures;
  for (const std::string_view metric : metric_names)
    figures += metric == "loss" ? loss_chart(charts, metrics) : metric_chart(charts, metrics, metric);
  figures += learning_rate_chart(charts, metrics);
  return figures += throughput_chart(charts, throughput);
}

}  // namespace hpctrain::report
