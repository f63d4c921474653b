#pragma once

#include <vector>

#include "io/output/attempts.hpp"
#include "io/report/drawing/curve.hpp"
#include "io/report/run_files.hpp"

namespace hpctrain::report {

/// The steps after which the run was resumed, ascending. Where no attempt says so, a clock that runs back does.
std::vector<double> find_resumes(const std::vector<LoggedStep>& steps, const std::vector<output::Attempt>& attempts);

struct Throughput {
  /// Each is since the logged step before, unless the run was resumed in between.
  Curve rates;
  double overall = absent;
  /// Steps a second if no attempt tells how many samples those took.
  bool counts_samples = false;
};

Throughput measure_throughput(const std::vector<LoggedStep>& steps, const std::vector<output::Attempt>& attempts);

}  // namespace hpctrain::report
