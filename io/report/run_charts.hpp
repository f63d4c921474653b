#pragma once

#include <string_view>

#include "io/report/drawing/markup.hpp"
#include "io/report/throughput.hpp"

namespace hpctrain::report {

/// Returns a value over the steps, without the records that lack it.
Curve step_curve(const Metrics& metrics, double LoggedStep::*value);
Curve validation_curve(const Metrics& metrics, std::string_view metric);

/// The loss, each other metric of validation, the learning rate and the throughput, as far as they have points.
Markup run_charts(const Metrics& metrics, const Throughput& throughput, const std::vector<double>& resumes);

}  // namespace hpctrain::report
