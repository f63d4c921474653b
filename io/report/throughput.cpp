#include "io/report/throughput.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace hpctrain::report {
namespace {

/// Whether one of the ascending `resumes` came after the first step and before the second.
bool is_resumed_between(const std::vector<double>& resumes, const LoggedStep& first, const LoggedStep& second) {
  const auto next = std::ranges::lower_bound(resumes, static_cast<double>(first.step));
  return next != resumes.end() && *next < static_cast<double>(second.step);
}

double samples_in(int64_t steps, const output::Attempt& sizes) {
  const int64_t epochs = steps / sizes.steps_per_epoch;
  return static_cast<double>(epochs) * static_cast<double>(sizes.samples_per_epoch) +
         static_cast<double>(steps % sizes.steps_per_epoch) * static_cast<double>(sizes.batch);
}

}  // namespace

std::vector<double> find_resumes(const std::vector<LoggedStep>& steps, const std::vector<output::Attempt>& attempts) {
  std::set<double> resumes;
  for (const output::Attempt& attempt : attempts) {
    if (attempt.first_step > 0) resumes.insert(static_cast<double>(attempt.first_step));
  }
  const std::vector<double> recorded(resumes.begin(), resumes.end());
  for (size_t index = 1; index < steps.size(); ++index) {
    const LoggedStep& before = steps[index - 1];
    if (steps[index].seconds < before.seconds && !is_resumed_between(recorded, before, steps[index]))
      resumes.insert(static_cast<double>(before.step));
  }
  return {resumes.begin(), resumes.end()};
}

Throughput measure_throughput(const std::vector<LoggedStep>& steps, const std::vector<output::Attempt>& attempts) {
  // No resume can change these.
  const auto sizes = std::ranges::find_if(attempts, [](const output::Attempt& attempt) {
    return attempt.batch > 0 && attempt.steps_per_epoch > 0 && attempt.samples_per_epoch > 0;
  });
  Throughput throughput{.counts_samples = sizes != attempts.end()};
  const std::vector<double> resumes = find_resumes(steps, attempts);
  double all_work = 0;
  double all_seconds = 0;
  for (size_t index = 1; index < steps.size(); ++index) {
    const LoggedStep& from = steps[index - 1];
    const LoggedStep& to = steps[index];
    const double seconds = to.seconds - from.seconds;
    const double work = throughput.counts_samples ? samples_in(to.step, *sizes) - samples_in(from.step, *sizes)
                                                  : static_cast<double>(to.step - from.step);
    if (!std::isfinite(work / seconds) || is_resumed_between(resumes, from, to)) continue;
    throughput.rates.push_back({static_cast<double>(to.step), work / seconds});
    all_work += work;
    all_seconds += seconds;
  }
  if (all_seconds > 0) throughput.overall = all_work / all_seconds;
  return throughput;
}

}  // namespace hpctrain::report
