#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "io/output/metrics_log.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/pages.hpp"
#include "io/report/run_charts.hpp"
#include "io/report/sections.hpp"

namespace hpctrain::report {
namespace {

Fact progress_fact(const Metrics& metrics, const std::vector<output::Attempt>& attempts) {
  if (attempts.empty()) return {"Steps", grouped(metrics.last_step()), "when it last logged"};
  const output::Attempt& last = attempts.back();
  const double epochs = static_cast<double>(last.last_step) / static_cast<double>(last.steps_per_epoch);
  return {"Steps", grouped(last.last_step),
          fmt::format("of {}; {} epoch{}", grouped(last.total_steps),
                      epochs < 100 ? figure(epochs, 3) : abridged(epochs, 4), epochs == 1 ? "" : "s")};
}

/// Continues the note under a metric's latest value.
std::string beside_baseline(const LoggedValidation& latest, std::string_view metric) {
  const double value = latest.metric(metric);
  const double baseline = latest.baseline(metric);
  if (!std::isfinite(value) || !std::isfinite(baseline)) return "";
  const bool is_better = output::higher_is_better(metric) ? value > baseline : value < baseline;
  return fmt::format("; {} {}", is_better ? "baseline" : "no better than the baseline,", padded_figure(baseline));
}

std::vector<Fact> result_facts(const Metrics& metrics, const Throughput& throughput) {
  std::vector<Fact> facts;
  for (const std::string_view metric : metric_names) {
    const Curve curve = validation_curve(metrics, metric);
    if (curve.empty()) continue;
    const Point best = best_of(curve, output::higher_is_better(metric));
    const std::string standing = best == curve.back() ? "the latest, and the best"
                                                      : fmt::format("best {} at step {}", padded_figure(best.y),
                                                                    grouped(static_cast<int64_t>(best.x)));
    facts.push_back({fmt::format("Validation {}", metric), padded_figure(curve.back().y),
                     standing + beside_baseline(metrics.validations.back(), metric)});
  }
  if (const Curve losses = facts.empty() ? step_curve(metrics, &LoggedStep::loss) : Curve(); !losses.empty())
    facts.push_back({"Training loss", padded_figure(losses.back().y), "of the last logged step"});
  if (const double rate = throughput.overall; std::isfinite(rate)) {
    facts.push_back({"Throughput", rate >= 100 && rate < 1e7 ? grouped(std::llround(rate)) : abridged(rate, 3),
                     throughput.counts_samples ? "samples/s" : "steps/s"});
  }
  return facts;
}

}  // namespace

Markup run_page(const output::OutputFolder& folder, const std::string& name) {
  std::vector<output::Attempt> attempts = output::read_attempts(folder.attempts());
  const Metrics metrics = read_metrics(folder.metrics(), WithSteps::yes);
  if (!attempts.empty() && attempts.back().ending == output::Ending::none)
    attempts.back().last_step = std::max(attempts.back().last_step, metrics.last_step());
  const Throughput throughput = measure_throughput(metrics.steps, attempts);

  Heading heading{"run", name, folder.has_model() ? State{"finished", State::Tone::good} : State{"not finished"}};
  heading.facts = result_facts(metrics, throughput);
  if (!attempts.empty() || metrics.last_step() > 0)
    heading.facts.insert(heading.facts.begin(), progress_fact(metrics, attempts));
  describe_attempts(attempts, heading);

  const Markup charts = run_charts(metrics, throughput, find_resumes(metrics.steps, attempts));
  Markup sections =
      section("training", "Training", charts.empty() ? note("No step has been logged.") : side_by_side(charts));
  sections += time_section(attempts);
  sections += confusion_section(read_confusion(folder.confusion()));
  const output::Slices slices = output::read_slices(folder.slices());
  sections += errors_section(slices);
  sections += slices_section(slices);
  sections += placement_section(read_placement(folder.placement()), metrics.gpus, attempts);
  sections += restarts_section(attempts);
  sections += settings_section(folder.resolved_config());
  return page(heading, sections);
}

}  // namespace hpctrain::report
