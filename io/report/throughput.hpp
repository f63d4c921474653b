#pragma once

#include <vector>

#include "io/output/attempts.hpp"
#include "io/report/drawing/curve.hpp"
#include "io/report/run_files.hpp"

namespace hpctrain::report {

/// Returns the steps after which the run was resumed, ascending. Without an attempt's record, a resume shows as an
/// elapsed time that goes down.
std::vector<double> find_resumes(const std::vector<LoggedStep>& steps, const std::vector<output::Attempt>& attempts);

struct Throughput {
  /// Each rate is measured from the logged step before, unless the run was resumed in between.
  Curve rates;
  double overall = absent;
  /// If no attempt records the batch size, the rates are in steps a second.
  bool counts_samples = false;
};

Throughput measure_throughput(const std::vector<LoggedStep>& steps, const std::vector<output::Attempt>& attempts);

}  // namespace hpctrain::report
